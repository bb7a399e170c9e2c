// Has the official client talk to the notes agent at the given URL: a plain run, a run
// with a tool call and state, a run that is interrupted, and the run that resumes it.
import { HttpAgent } from "@ag-ui/client";

const warnings = [];
console.warn = (...parts) => warnings.push(parts.join(" "));
const agent = new HttpAgent({ url: process.argv[2] });

async function say(content) {
  agent.addMessage({ id: crypto.randomUUID(), role: "user", content });
  await agent.runAgent();
}

await say("hello");
await say("add milk");
const stateAfterAdd = structuredClone(agent.state);
await say("clear");
const interrupts = structuredClone(agent.pendingInterrupts);
await agent.runAgent({
  resume: interrupts.map(({ id }) => ({ interruptId: id, status: "resolved", payload: { approved: true } })),
});
console.log(JSON.stringify({ stateAfterAdd, interrupts, state: agent.state, messages: agent.messages, warnings }));
