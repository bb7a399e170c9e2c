// Adds errors, edit and regenerate to CopilotKit's chat, for a thread that runs_app stores.
// docs/frontends.md shows how to use it.
import { CopilotKitCoreErrorCode, useAgent, useCopilotKit } from "@copilotkit/react-core/v2";
import { useEffect, useMemo, useState } from "react";

const RUN_FAILURES = [
  CopilotKitCoreErrorCode.AGENT_RUN_ERROR_EVENT,
  CopilotKitCoreErrorCode.AGENT_RUN_FAILED,
  CopilotKitCoreErrorCode.AGENT_RUN_FAILED_EVENT,
  CopilotKitCoreErrorCode.AGENT_THREAD_LOCKED,
];

const isPrompt = (message) => message?.role === "user";

/**
 * Returns `messageView`, for <CopilotChat>, and `failure` while the latest run has failed.
 * A failure has a `message`, and `unsent` if the server did not take the user's words.
 *
 * `askForEdit(text)` gives, or promises, a prompt's new text. With none, nothing changes.
 */
export function useStoredThread({ agentId = "default", askForEdit = askInDialog } = {}) {
  const { agent } = useAgent({ agentId });
  const { copilotkit } = useCopilotKit();
  const [failure, setFailure] = useState();

  useEffect(() => watchFailures(copilotkit, agent, setFailure), [copilotkit, agent]);

  const messageView = useMemo(() => {
    const onRegenerate = (message) => runAgain(copilotkit, agent, message);
    async function onEditMessage({ message }) {
      const text = await askForEdit(textOf(message));
      if (text) await runAgain(copilotkit, agent, message, { content: withText(message, text) });
    }
    return { assistantMessage: { onRegenerate }, userMessage: { onEditMessage } };
  }, [copilotkit, agent, askForEdit]);

  return { failure, messageView };
}

/** Reports each failure, and then shows the thread as the server has it. */
function watchFailures(copilotkit, agent, setFailure) {
  let isCatchingUp = false;

  async function recover(message) {
    const prompt = agent.messages.findLast(isPrompt);
    setFailure({ message });
    isCatchingUp = true;
    const isLoaded = await catchUp(copilotkit, agent);
    isCatchingUp = false;
    const isKept = (kept) => kept.id === prompt.id && textOf(kept) === textOf(prompt);
    if (isLoaded && prompt && !agent.messages.some(isKept)) {
      setFailure({ message, unsent: textOf(prompt) });
    }
  }

  const errors = copilotkit.subscribe({
    onError({ error, code, context }) {
      // Connecting repeats a failed run's error, so to act on that one would loop.
      if (isCatchingUp || context.agentId !== agent.agentId) return;
      if (code === CopilotKitCoreErrorCode.AGENT_CONNECT_FAILED) setFailure({ message: error.message });
      else if (RUN_FAILURES.includes(code) && !isResultWaiting(agent, error)) recover(error.message);
    },
  });
  const runs = agent.subscribe({
    onRunInitialized() {
      if (!isCatchingUp) setFailure(undefined);
    },
  });
  return () => {
    errors.unsubscribe();
    runs.unsubscribe();
  };
}

/** A frontend tool's result cannot go out before an open question's answer. That is no failure. */
function isResultWaiting(agent, error) {
  return error.message.includes("pending interrupt") && !isPrompt(agent.messages.at(-1));
}

/** Replaces what the tab has with the stored thread. Returns whether the server was reached. */
async function catchUp(copilotkit, agent) {
  await agent.detachActiveRun();
  const { messages, state } = agent;
  agent.setMessages([]);
  agent.setState({});
  agent.pendingInterrupts = [];

  let isLoaded = true;
  const { unsubscribe } = agent.subscribe({ onRunFailed: () => void (isLoaded = false) });
  await copilotkit.connectAgent({ agent });
  unsubscribe();
  if (!isLoaded) {
    agent.setMessages(messages);
    agent.setState(state);
  }
  return isLoaded;
}

/** Drops what follows the prompt of a message's turn, and has that prompt answered again. */
async function runAgain(copilotkit, agent, message, change = {}) {
  if (agent.isRunning) return;
  const { messages } = agent;
  const upToMessage = messages.slice(0, messages.findIndex(({ id }) => id === message.id) + 1);
  const place = upToMessage.findLastIndex(isPrompt);
  if (place < 0) return;
  agent.setMessages([...messages.slice(0, place), { ...messages[place], ...change }]);
  agent.pendingInterrupts = [];
  // Only with this does the server erase later turns.
  const replace = messages.slice(place + 1).some(isPrompt);
  await copilotkit.runAgent({ agent, forwardedProps: { "agui-codegen/replace": replace } });
}

function askInDialog(text) {
  return window.prompt("Edit your message", text);
}

function textOf({ content }) {
  if (typeof content === "string") return content;
  return content.flatMap((part) => (part.type === "text" ? part.text : [])).join("\n");
}

/** An edit keeps the prompt's attachments. */
function withText({ content }, text) {
  if (typeof content === "string") return text;
  return [{ type: "text", text }, ...content.filter((part) => part.type !== "text")];
}
