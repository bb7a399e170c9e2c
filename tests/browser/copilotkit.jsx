// CopilotKit's stock chat, with the manual's hook. The query chooses the thread and the options.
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
import "@copilotkit/react-core/v2/styles.css";
import { z } from "zod";

import { useStoredThread } from "../../examples/frontends/copilotkit.js";
import { Call, Failure, locate, Question, query, render, threadId } from "./parts.jsx";

const connection = query.get("server") === "agent_app"
  ? { agents__unsafe_dev_only: { default: new HttpAgent({ url: "/plain/" }) } }
  : { runtimeUrl: "/agui" };
const messageFilter = query.has("lastOnly") ? (messages) => messages.slice(-1) : undefined;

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
  const { failure, messageView } = useStoredThread();
  useFrontendTool({ name: "locate", parameters: z.object({}), handler: locate });
  useRenderTool({ name: "*", render: (call) => <Call {...call} /> });
  useInterrupt({ render: (asked) => <Question {...asked} /> });
  return (
    <main data-running={agent.isRunning}>
      <Failure failure={failure} />
      <CopilotChat threadId={threadId} messageView={messageView} />
    </main>
  );
}

render(
  <CopilotKitProvider {...connection} messageFilter={messageFilter} enableInspector={false}>
    <CopilotChatConfigurationProvider threadId={threadId}>
      {query.has("sidebar") && <Sidebar />}
      {query.has("suggest") && <Suggestions />}
      <Chat />
    </CopilotChatConfigurationProvider>
  </CopilotKitProvider>,
);
