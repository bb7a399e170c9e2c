// Has the official client make one run at the given URL, with a token, and prints what it saw.
import { HttpAgent } from "@ag-ui/client";

const warnings = [];
console.warn = (...parts) => warnings.push(parts.join(" "));
const agent = new HttpAgent({ url: process.argv[2], headers: { Authorization: "Bearer letmein" } });
const types = [];
agent.addMessage({ id: "u", role: "user", content: "hello" });
const { result } = await agent.runAgent({}, { onEvent: ({ event }) => void types.push(event.type) });
console.log(JSON.stringify({ result, types, state: agent.state, messages: agent.messages, warnings }));
