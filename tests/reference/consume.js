// Runs streams through the official client, with no network.
// In, one a line:  {"sse", "messages"?, "state"?}
// Out, one a line: {"error", "messages", "state", "cpuSeconds"}
import { createInterface } from "node:readline";

process.env.NODE_ENV = "production";
const { HttpAgent } = await import("@ag-ui/client");
console.warn = console.error = () => {};

async function consume({ sse, messages, state }) {
  const body = Buffer.from(sse);
  const agent = new HttpAgent({
    url: "http://127.0.0.1/",
    fetch: async () => new Response(body, { headers: { "content-type": "text/event-stream" } }),
    initialMessages: messages,
    initialState: state,
  });
  const start = process.cpuUsage();
  const error = await agent.runAgent({}).then(
    () => null,
    (reason) => String(reason?.message ?? reason),
  );
  const { user, system } = process.cpuUsage(start);
  return { error, messages: agent.messages, state: agent.state, cpuSeconds: (user + system) / 1e6 };
}

for await (const line of createInterface({ input: process.stdin })) {
  process.stdout.write(JSON.stringify(await consume(JSON.parse(line))) + "\n");
}
