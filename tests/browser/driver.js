// Usage: node driver.js CHROMIUM
// Each line of input is [tab, method, ...arguments], for a method of Playwright's Page.
// Each line of output has its `value` or `error`, and what was asked of other hosts since.
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

const browser = await chromium.launch({
  executablePath: process.argv[2],
  args: [
    "--disable-gpu",
    "--disable-quic",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
  ],
});
const context = await browser.newContext();
context.setDefaultTimeout(60_000);

const outside = [];
context.on("request", (request) => {
  if (new URL(request.url()).hostname !== "127.0.0.1") outside.push(request.url());
});

const tabs = {};
for await (const line of createInterface(process.stdin)) {
  const [tab, method, ...values] = JSON.parse(line);
  const page = (tabs[tab] ??= await context.newPage());
  const answer = await page[method](...values).then(
    (value) => ({ value: method === "evaluate" ? value : null }),
    (error) => ({ error: error.message }),
  );
  console.log(JSON.stringify({ ...answer, outside: outside.splice(0) }));
}
await browser.close();
