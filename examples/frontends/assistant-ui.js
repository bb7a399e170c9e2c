// An assistant-ui runtime for a thread that runs_app stores: errors, edit, Stop and reload.
// docs/frontends.md shows how to use it.
import { HttpAgent } from "@ag-ui/client";
import { fromAgUiMessages, useAgUiRuntime } from "@assistant-ui/react-ag-ui";
import { useEffect, useRef, useState } from "react";

const isPrompt = (message) => message.role === "user";

/**
 * Returns the `runtime`, and `failure` while the latest run has failed.
 * A failure has a `message`, and `unsent` if the server did not take the user's words.
 *
 * `url` is the agent's, such as "/agui/agent/default". Other options go to `useAgUiRuntime`.
 * For another thread, mount the component anew, with `key={threadId}`.
 */
export function useStoredThread({ url, threadId, headers = {}, ...options }) {
  const [agent] = useState(() => new StoredAgent(url, threadId));
  const [failure, setFailure] = useState();
  const [isAsking, setIsAsking] = useState(false);
  const isMounted = useRef(false);

  useEffect(() => {
    agent.headers = headers;
  });

  // This comes before `useAgUiRuntime`, whose own clean-up calls `onCancel`.
  useEffect(() => {
    isMounted.current = true;
    catchUp();
    const runs = agent.subscribe({ onRunInitialized: () => setFailure(undefined) });
    return () => {
      isMounted.current = false;
      agent.dropReader();
      runs.unsubscribe();
    };
  }, []);

  const runtime = useAgUiRuntime({
    ...options,
    agent,
    onError: recover,
    onCancel: stop,
    // During a question, assistant-ui would drop a prompt without a word.
    isSendDisabled: isAsking || options.isSendDisabled,
  });

  useEffect(() => {
    const { thread } = runtime;
    return thread.subscribe(() => {
      setIsAsking(thread.getState().messages.at(-1)?.status?.reason === "interrupt");
    });
  }, [runtime]);

  /** The first error is the cause. Connecting may repeat an older one. */
  function showError({ message }) {
    setFailure((first) => first ?? { message });
  }

  async function stop() {
    if (!isMounted.current) return; // A run outlives a page that is left.
    await agent.stop().catch(showError);
    await catchUp();
  }

  async function recover({ message }) {
    const prompt = agent.messages.findLast(isPrompt);
    setFailure({ message });
    await agent.detachActiveRun();
    const stored = await catchUp();
    if (prompt && stored?.every(({ id }) => id !== prompt.id)) {
      setFailure({ message, unsent: textOf(prompt) });
    }
  }

  /** Shows the stored thread, and follows its live run. Returns its messages, if it got to the end. */
  async function catchUp() {
    if (agent.isRunning || !isMounted.current) return;
    const reader = agent.newReader();
    const unlessDropped = (act) => (value) => (agent.reader === reader ? act(value) : undefined);
    const show = unlessDropped(() => showThread(runtime, agent, reader));
    const reading = reader.runAgent({}, {
      onRunStartedEvent: unlessDropped(() => showAsRunning(runtime, reading)),
      onMessagesChanged: show,
      onStateChanged: show,
      onRunErrorEvent: unlessDropped(({ event }) => showError(event)),
    });
    const finish = () => {
      show();
      return reader.messages;
    };
    return reading.then(unlessDropped(finish), unlessDropped(showError));
  }

  return { runtime, failure };
}

/** Speaks to one stored thread. */
class StoredAgent extends HttpAgent {
  constructor(base, threadId) {
    super({ url: `${base}/run`, threadId });
    this.base = base;
    this.subscribe({ onRunFinalized: ({ messages }) => this.noteLatestPrompt(messages) });
  }

  noteLatestPrompt(messages) {
    this.latestPromptId = messages.findLast(isPrompt)?.id;
  }

  run(input) {
    this.dropReader();
    // To the server an edit looks like a stale tab. Only the tab knows that it dropped a prompt.
    const hasLatestPrompt = input.messages.some(({ id }) => id === this.latestPromptId);
    const replace = Boolean(this.latestPromptId && !hasLatestPrompt && !input.resume);
    const forwardedProps = { ...input.forwardedProps, "agui-codegen/replace": replace };
    return super.run({ ...input, forwardedProps });
  }

  /** Returns an agent whose run restates the thread. It takes the place of an earlier one. */
  newReader() {
    const { base, threadId, headers } = this;
    this.dropReader();
    this.reader = new HttpAgent({ url: `${base}/connect`, threadId, headers });
    return this.reader;
  }

  dropReader() {
    this.reader?.abortRun();
    this.reader = undefined;
  }

  async stop() {
    const { base, threadId, headers } = this;
    const query = new URLSearchParams({ threadId });
    const response = await fetch(`${base}/stop?${query}`, { method: "POST", headers });
    if (!response.ok) throw new Error(`The run was not stopped: HTTP ${response.status}`);
  }
}

function showThread(runtime, agent, { messages, state, pendingInterrupts }) {
  runtime.thread.reset(fromAgUiMessages(withQuestions(messages, pendingInterrupts)));
  runtime.thread.importExternalState(state);
  agent.pendingInterrupts = pendingInterrupts;
  agent.noteLatestPrompt(messages);
}

/** assistant-ui looks for open questions on the answer to the latest prompt. */
function withQuestions(messages, interrupts) {
  if (!interrupts.length) return messages;
  const metadata = { custom: { agui: { interrupts } } };
  const last = messages.findLast(({ role }) => role === "assistant" || role === "user");
  if (last?.role !== "assistant") {
    return [...messages, { id: interrupts[0].id, role: "assistant", content: "", metadata }];
  }
  const asking = { ...last, metadata: { ...last.metadata, ...metadata } };
  return messages.map((message) => (message === last ? asking : message));
}

/** Until a promise settles, the chat counts as running, and offers Stop. */
function showAsRunning(runtime, promise) {
  async function* stream() {
    await Promise.allSettled([promise]);
  }
  runtime.thread.reset(); // It would refuse to run while it shows a question.
  runtime.thread.resumeRun({ parentId: null, stream });
}

function textOf({ content }) {
  if (typeof content === "string") return content;
  return content.flatMap((part) => (part.type === "text" ? part.text : [])).join("\n");
}
