// Has the official client say each of the given prompts twice, in a thread of its own.
import { HttpAgent } from "@ag-ui/client";

const [url, ...prompts] = process.argv.slice(2);
for (const content of prompts) {
  const agent = new HttpAgent({ url });
  for (const id of ["1", "2"]) {
    agent.addMessage({ id, role: "user", content });
    await agent.runAgent();
  }
}
