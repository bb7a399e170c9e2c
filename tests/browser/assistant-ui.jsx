// assistant-ui's chat, with the manual's hook. That library ships its chat as these primitives.
import {
  ActionBarPrimitive,
  AssistantRuntimeProvider,
  ComposerPrimitive,
  MessagePrimitive,
  ThreadPrimitive,
  useAssistantTool,
  useAuiState,
} from "@assistant-ui/react";
import { useAgUiInterrupts, useAgUiSubmitInterruptResponses } from "@assistant-ui/react-ag-ui";

import { useStoredThread } from "../../examples/frontends/assistant-ui.js";
import { Call, Failure, locate, Question, render, threadId } from "./parts.jsx";

const LOCATE = { toolName: "locate", parameters: { type: "object" }, execute: locate };
const PARTS = {
  Text: ({ text }) => text && <p data-line="text">{text}</p>,
  tools: { Fallback: ({ toolName, result }) => <Call name={toolName} result={result} /> },
};

function UserMessage() {
  return (
    <MessagePrimitive.Root data-role="user" style={{ textAlign: "right" }}>
      <MessagePrimitive.Parts components={PARTS} />
      <ActionBarPrimitive.Root hideWhenRunning>
        <ActionBarPrimitive.Edit name="edit">Edit</ActionBarPrimitive.Edit>
      </ActionBarPrimitive.Root>
    </MessagePrimitive.Root>
  );
}

function EditComposer() {
  return (
    <ComposerPrimitive.Root>
      <ComposerPrimitive.Input id="edited" />
      <ComposerPrimitive.Send id="update">Update</ComposerPrimitive.Send>
    </ComposerPrimitive.Root>
  );
}

function AssistantMessage() {
  return (
    <MessagePrimitive.Root data-role="assistant">
      <MessagePrimitive.Parts components={PARTS} />
      <ActionBarPrimitive.Root hideWhenRunning>
        <ActionBarPrimitive.Reload name="regenerate">Regenerate</ActionBarPrimitive.Reload>
      </ActionBarPrimitive.Root>
    </MessagePrimitive.Root>
  );
}

function Questions() {
  const submit = useAgUiSubmitInterruptResponses();
  return useAgUiInterrupts().map((interrupt) => {
    const resolve = (payload) =>
      submit([{ interruptId: interrupt.id, status: "resolved", payload }]).catch(() => {});
    return <Question key={interrupt.id} interrupt={interrupt} resolve={resolve} />;
  });
}

function Thread() {
  useAssistantTool(LOCATE);
  const isRunning = useAuiState(({ thread }) => thread.isRunning);
  return (
    <main data-running={isRunning}>
      <ThreadPrimitive.Root>
        <ThreadPrimitive.Viewport>
          <ThreadPrimitive.Messages components={{ UserMessage, EditComposer, AssistantMessage }} />
          <Questions />
        </ThreadPrimitive.Viewport>
        <ComposerPrimitive.Root>
          <ComposerPrimitive.Input id="input" />
          <ComposerPrimitive.Send id="send">Send</ComposerPrimitive.Send>
          <ComposerPrimitive.Cancel id="stop">Stop</ComposerPrimitive.Cancel>
        </ComposerPrimitive.Root>
      </ThreadPrimitive.Root>
    </main>
  );
}

function Chat() {
  const { runtime, failure } = useStoredThread({ url: "/agui/agent/default", threadId });
  return (
    <AssistantRuntimeProvider runtime={runtime}>
      <Failure failure={failure} />
      <Thread />
    </AssistantRuntimeProvider>
  );
}

render(<Chat />);
