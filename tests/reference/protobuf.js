// The official protobuf codec and client. Events come on stdin, one JSON value a line.
//   encode, decode   between events and their messages in hex
//   time             the least seconds that encoding them all takes, and decoding
//   run URL          the messages after a run that asks for protobuf
import { text } from "node:stream/consumers";
import { HttpAgent } from "@ag-ui/client";
import { AGUI_MEDIA_TYPE, decode, encode } from "@ag-ui/proto";

const [command, url] = process.argv.slice(2);
const items = (await text(process.stdin)).split("\n").filter(Boolean).map(JSON.parse);

function leastSeconds(job) {
  const rounds = Array.from({ length: 60 }, () => {
    const start = performance.now();
    job();
    return performance.now() - start;
  });
  return Math.min(...rounds) / 1000;
}

class BinaryAgent extends HttpAgent {
  requestInit(input) {
    const init = super.requestInit(input);
    return { ...init, headers: { ...init.headers, Accept: AGUI_MEDIA_TYPE } };
  }
}

const commands = {
  encode: () => items.map((event) => Buffer.from(encode(event)).toString("hex")),
  decode: () => items.map((hex) => decode(Buffer.from(hex, "hex"))),
  time() {
    const messages = items.map((event) => encode(event));
    return [
      leastSeconds(() => items.forEach((event) => encode(event))),
      leastSeconds(() => messages.forEach((message) => decode(message))),
    ];
  },
  async run() {
    const agent = new BinaryAgent({ url });
    await agent.runAgent();
    return agent.messages;
  },
};
console.log(JSON.stringify(await commands[command]()));
