// A chat made of CopilotKit's own hooks. The query chooses the thread and the options.
import {
  CopilotChat,
  CopilotChatConfigurationProvider,
  CopilotKitProvider,
  HttpAgent,
  useAgent,
  useConfigureSuggestions,
  useFrontendTool,
  useInterrupt,
  useRenderTool,
  useThreads,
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

function Sidebar() {
  const includeArchived = query.get("sidebar") === "all";
  const list = useThreads({ agentId: "default", limit: 2, includeArchived });
  const actions = {
    rename: (id) => list.renameThread(id, "<b>Trip</b>"),
    archive: list.archiveThread,
    unarchive: list.unarchiveThread,
    delete: list.deleteThread,
  };
  return (
    <nav>
      {list.threads.map(({ id, name, archived, createdAt }) => (
        <div key={id} data-thread={id} data-created={createdAt}>
          <span>{archived ? `(${name})` : name}</span>
          {Object.entries(actions).map(([label, act]) => (
            <button key={label} name={label} onClick={() => act(id).then(() => (window.done = label))}>
              {label}
            </button>
          ))}
        </div>
      ))}
      {list.hasMoreThreads && <button id="more" onClick={list.fetchMoreThreads}>More</button>}
    </nav>
  );
}

function Suggestions() {
  useConfigureSuggestions({ instructions: "Suggest a reply", available: "after-first-message" });
  return null;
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
      {query.has("sidebar") && <Sidebar />}
      {query.has("suggest") && <Suggestions />}
      <Chat />
    </CopilotChatConfigurationProvider>
  </CopilotKitProvider>,
);
