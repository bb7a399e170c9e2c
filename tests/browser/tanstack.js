// Usage: node tanstack.js URL PROMPT...
// TanStack's client says each prompt in the thread "t", and prints the texts that it then shows.
import { ChatClient, fetchServerSentEvents } from "@tanstack/ai-client";

const [url, ...prompts] = process.argv.slice(2);
const client = new ChatClient({ threadId: "t", connection: fetchServerSentEvents(url) });
for (const prompt of prompts) {
  await client.sendMessage(prompt);
  if (client.getError()) throw client.getError();
}
const parts = client.getMessages().flatMap((message) => message.parts);
console.log(JSON.stringify(parts.filter(({ type }) => type === "text").map((part) => part.content)));
