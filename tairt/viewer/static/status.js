// Shows what the server is doing, its errors and notices, and a lost connection.

import { createTextElement, setText } from "./dom.js";

const REQUEST_ERROR_MILLISECONDS = 6000;
const PHASE_LABELS = {
  loading: "Loading",
  preparing: "Preparing",
  compiling: "Compiling",
  refining: "Refining",
  converged: "Converged",
  downloading: "Downloading",
  error: "Error",
  disconnected: "Disconnected",
};
const ACTIVITY_TEXTS = {
  loading: "Loading the scene…",
  preparing: "Preparing the first image…",
  compiling: "Compiling kernels. Later runs load them from the cache.",
};
const CONTROLS_SELECTOR = "#settings, #timeline, #chooser, #reset-view, #export .row, #download";
const DISCONNECTED_MESSAGE =
  "The connection to tairt is lost. Reconnecting… If tairt was restarted, open the new URL that it printed.";

function showText(element, text) {
  element.hidden = !text;
  setText(element, text);
}

function showStatus({ phase, progress = 0, message = "" }) {
  const status = document.getElementById("status");
  const isError = phase === "error" || phase === "disconnected";
  document.body.dataset.phase = phase;
  status.dataset.phase = phase;
  setText(document.getElementById("phase"), PHASE_LABELS[phase]);
  showText(document.getElementById("status-details"), isError ? "" : message);
  showText(document.getElementById("error"), isError ? message : "");
  document.getElementById("render-progress").value = progress;
  document.getElementById("activity").hidden = !(phase in ACTIVITY_TEXTS);
  setText(document.getElementById("activity-text"), ACTIVITY_TEXTS[phase] ?? "");
  for (const element of document.querySelectorAll(CONTROLS_SELECTOR)) element.inert = phase === "disconnected";
}

function showNotices({ notices }) {
  const list = document.getElementById("notices");
  list.hidden = notices.length === 0;
  list.replaceChildren(...notices.map((text) => createTextElement("li", text)));
}

export function initializeStatus(connection, store) {
  const requestError = document.getElementById("request-error");
  let timeoutId;
  let status = null;

  function updateStatus(newStatus) {
    status = newStatus;
    if (status) showStatus(status.phase === "converged" && !store.isConfirmed ? { phase: "refining" } : status);
  }

  store.watchState(
    () => store.isConfirmed,
    () => updateStatus(status),
  );
  connection.addListener("status", updateStatus);
  connection.addListener("close", () => updateStatus({ phase: "disconnected", message: DISCONNECTED_MESSAGE }));
  connection.addListener("error", ({ message }) => {
    showText(requestError, message);
    clearTimeout(timeoutId);
    timeoutId = setTimeout(() => showText(requestError, ""), REQUEST_ERROR_MILLISECONDS);
  });
  store.watchState(({ notices }) => notices, showNotices);
}
