// A chat made of CopilotKit's own hooks. The query chooses the thread and the options.
import {
  CopilotChat,
  CopilotChatConfigurationProvider,
  CopilotKitProvider,
  HttpAgent,
  useAgent,
  useFrontendTool,
  useInterrupt,
  useRenderTool,
} from "@copilotkit/react-core/v2";
import { createRoot } from "react-dom/client";
import { z } from "zod";

const query = new URLSearchParams(location.search);
const threadId = query.get("thread");
const connection = query.get("server") === "agent_app"
  ? { agents__unsafe_dev_only: { default: new HttpAgent({ url: "/plain/" }) } }
  : { runtimeUrl: "/agui" };
const messageFilter = query.has("lastOnly") ? (messages) => messages.slice(-1) : undefined;

function Question({ interrupt, resolve }) {
  return (
    <div>
      <p data-line="question">{interrupt.message}</p>
      <button id="approve" onClick={() => resolve({ approved: true })}>Approve</button>
      <button id="deny" onClick={() => resolve({ approved: false })}>Deny</button>
    </div>
  );
}

function Call({ name, result }) {
  return <p data-line="call">{`${name} -> ${result ?? "..."}`}</p>;
}

// CopilotKit's Markdown renderer does not redraw a paragraph that grows, on any server.
function Text({ content }) {
  return content ? <p data-line="text">{content}</p> : null;
}

const messageView = { assistantMessage: { markdownRenderer: Text, toolbarVisible: false } };

async function locate() {
  await fetch("/ran/locate", { method: "POST" });
  return "Oslo";
}

function Chat() {
  const { agent } = useAgent();
  useFrontendTool({ name: "locate", parameters: z.object({}), handler: locate });
  useRenderTool({ name: "*", render: (call) => <Call {...call} /> });
  useInterrupt({ render: (asked) => <Question {...asked} /> });
  return (
    <main data-running={agent.isRunning}>
      <CopilotChat threadId={threadId} messageView={messageView} />
    </main>
  );
}

createRoot(document.getElementById("root")).render(
  <CopilotKitProvider
    {...connection}
    messageFilter={messageFilter}
    enableInspector={false}
    onError={({ error }) => window.errors.push(error.message)}
  >
    <CopilotChatConfigurationProvider threadId={threadId}>
      <Chat />
    </CopilotChatConfigurationProvider>
  </CopilotKitProvider>,
);
