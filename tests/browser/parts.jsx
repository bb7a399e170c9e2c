// What an application adds to either library's chat.
import { StrictMode } from "react";
import { createRoot } from "react-dom/client";

export const query = new URLSearchParams(location.search);
export const threadId = query.get("thread");

export function Question({ interrupt, resolve }) {
  return (
    <div>
      <p data-line="question">{interrupt.message}</p>
      <button id="approve" onClick={() => resolve({ approved: true })}>Approve</button>
      <button id="deny" onClick={() => resolve({ approved: false })}>Deny</button>
    </div>
  );
}

export function Call({ name, result }) {
  return <p data-line="call">{`${name} -> ${result ?? "..."}`}</p>;
}

export function Failure({ failure }) {
  return failure && <p role="alert" data-unsent={failure.unsent}>{failure.message}</p>;
}

export async function locate() {
  await fetch("/ran/locate", { method: "POST" });
  return "Oslo";
}

export function render(page) {
  const root = createRoot(document.getElementById("root"));
  root.render(<StrictMode>{page}</StrictMode>);
  window.leave = () => root.unmount();
}
