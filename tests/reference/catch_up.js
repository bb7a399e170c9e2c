// Has the official clients join the runs of tests/package/runs/scripts.py at every event.
// In:  the server's URL, and the number of events of each run.
// Out: {"joined": [{"run", "count", "client", "got", "wanted"}], "stopped"}
process.env.NODE_ENV = "production";
process.env.COPILOTKIT_TELEMETRY_DISABLED = process.env.DO_NOT_TRACK = "true";
console.warn = console.error = () => {};
const [base, ...lengths] = process.argv.slice(2);

// A run's connection is cut where its thread waits. No other host is ever asked.
const realFetch = fetch;
globalThis.fetch = async (url, init) => {
  if (!String(url).startsWith(`${base}/`)) throw new Error(`${url} is not our server`);
  const response = await realFetch(url, init);
  if (!String(url).endsWith("/run")) return response;
  const { threadId, runId } = JSON.parse(init.body);
  const [name, run, count] = threadId.split(":");
  if (name !== "cut" || run !== runId) return response;
  let text = "";
  for await (const piece of response.body.pipeThrough(new TextDecoderStream())) {
    text += piece;
    if (text.match(/^data: .*\n\n/gm)?.length >= Number(count)) break;
  }
  return new Response(text, { headers: { "content-type": "text/event-stream" } });
};

const { HttpAgent } = await import("@ag-ui/client");
const { CopilotKitCore } = await import("@copilotkit/core");
// CopilotKit asks for /info only in a browser.
globalThis.window = { location: { origin: base }, addEventListener() {}, removeEventListener() {} };

const question = { id: "q", role: "user", content: "ask" };
const answers = (agent) => agent.pendingInterrupts.map(({ id }) => ({ interruptId: id, status: "resolved", payload: { approved: true } }));
const view = ({ messages, state, pendingInterrupts }) => structuredClone({ messages, state, pendingInterrupts });
const heard = (agent, hook) => new Promise((resolve) => agent.subscribe({ [hook]: () => void resolve() }));

const clients = {
  async HttpAgent(threadId) {
    const agent = new HttpAgent({ url: `${base}/agent/default/run`, threadId });
    const connect = () => {
      agent.url = `${base}/agent/default/connect`;
      return agent.runAgent({ resume: answers(agent) });
    };
    return { agent, connect };
  },
  async CopilotKit(threadId) {
    const core = new CopilotKitCore({ runtimeUrl: base });
    while (!core.getAgent("default")) await new Promise((resolve) => setTimeout(resolve, 2));
    const agent = Object.assign(core.getAgent("default"), { threadId });
    const connect = () => core.connectAgent({ agent });
    await connect(); // As its chat does on opening a thread.
    return { agent, connect, core };
  },
};

async function play(agent, lastRun) {
  agent.addMessage(question);
  for (let run = 0; run <= lastRun; run++) await agent.runAgent({ runId: `${run}`, resume: answers(agent) });
}

async function join(run, count) {
  const thread = `cut:${run}:${count}`;
  const joiners = [];
  for (const [kind, open] of Object.entries(clients)) {
    for (const holds of [false, true]) joiners.push({ kind, holds, ...(await open(thread)) });
  }
  // The second of these attaches. Both may complain of the cut.
  for (const { agent } of joiners.filter(({ holds }) => holds)) await play(agent, run).catch(() => {});
  const starts = joiners.map(({ agent }) => heard(agent, "onRunStartedEvent"));
  const ends = joiners.map(({ agent, connect }) => connect().then(() => view(agent), String));
  await Promise.all(starts.map((start, index) => Promise.race([start, ends[index]])));
  await fetch(`${base}/go/${thread}`, { method: "POST" });
  return (await Promise.all(ends)).map((got, index) => ({ ...joiners[index], got }));
}

async function runAndStop() {
  const { agent, core } = await clients.CopilotKit("stopped:0:8");
  let outcome;
  agent.subscribe({ onRunFinishedEvent: ({ event }) => void (outcome = event.outcome) });
  agent.addMessage(question);
  const thinking = heard(agent, "onReasoningMessageContentEvent");
  const running = core.runAgent({ agent });
  await thinking;
  agent.abortRun();
  await running;
  return outcome;
}

const joined = [];
for (const [run, length] of lengths.entries()) {
  const wanted = {};
  for (const [kind, open] of Object.entries(clients)) {
    const { agent } = await open(`${kind}-${run}`);
    await play(agent, run);
    wanted[kind] = view(agent);
  }
  for (let count = 1; count <= length; count++) {
    for (const { kind, holds, got } of await join(run, count)) {
      joined.push({ run, count, client: `${holds ? "holding" : "fresh"} ${kind}`, got, wanted: wanted[kind] });
    }
  }
}
process.stdout.write(JSON.stringify({ joined, stopped: await runAndStop() }), () => process.exit());
