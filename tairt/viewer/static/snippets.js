// Shows the view as a command, as Python or as TOML, and copies it.

import { createTextElement } from "./dom.js";

const FEEDBACK_MILLISECONDS = 1500;
const THROTTLE_MILLISECONDS = 150; // Laying out the text for each move of the pointer would slow a drag.

/** Shows `text` in `element`. A line of a command wraps between its options, not at a hyphen. */
function showCode(element, text, isCommand) {
  if (element.textContent === text) return;
  const options = text.split(/(?<= )(?=--|-o )/);
  element.replaceChildren(...(isCommand ? options.map((option) => createTextElement("span", option)) : [text]));
}

export function initializeSnippets(connection, store) {
  const code = document.getElementById("snippet");
  const button = document.getElementById("copy");
  const radios = [...document.getElementsByName("snippet")];
  let isCopyPending = false;
  let isConverged = false;
  let timeoutId = null;

  async function copySnippet() {
    try {
      await navigator.clipboard.writeText(code.textContent);
      button.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(code);
      button.textContent = "Press Ctrl+C";
    }
    setTimeout(() => (button.textContent = "Copy"), FEEDBACK_MILLISECONDS);
  }

  function showSnippet() {
    clearTimeout(timeoutId);
    timeoutId = null;
    const snippets = store.view?.snippets ?? {};
    for (const radio of radios) radio.parentElement.inert = !(radio.value in snippets);
    const available = radios.filter((radio) => radio.value in snippets);
    if (available.length > 0 && !available.some((radio) => radio.checked)) available[0].checked = true;
    const format = radios.find((radio) => radio.checked).value;
    showCode(code, snippets[format] ?? "", format === "command");
    button.disabled = available.length === 0;
    if (isCopyPending && store.isConfirmed) {
      isCopyPending = false;
      copySnippet();
    }
  }

  for (const radio of radios) radio.addEventListener("change", showSnippet);
  button.addEventListener("click", () => {
    isCopyPending = true; // Over a slow link, the snippet of the last change may not have arrived.
    showSnippet();
  });
  connection.addListener("status", ({ phase }) => {
    isConverged = phase === "converged";
    if (isConverged) showSnippet();
  });
  store.addListener(() => {
    if (isConverged || isCopyPending) showSnippet();
    else timeoutId ??= setTimeout(showSnippet, THROTTLE_MILLISECONDS);
  });
}
