// Shows the name of the scene, or for a directory the list of its files.

import { setText } from "./dom.js";
import { showChoices } from "./form.js";

export function initializeChooser(store) {
  const select = document.getElementById("file");
  const title = document.getElementById("title");

  function openSelectedFile() {
    const { pose } = store.view.values;
    const keepsCamera = pose && document.getElementById("keep-camera").checked;
    store.update({ file: select.value, ...(keepsCamera && { pose }) });
  }

  for (const [id, step] of [["previous-file", -1], ["next-file", 1]]) {
    document.getElementById(id).addEventListener("click", () => {
      select.selectedIndex = (select.selectedIndex + step + select.length) % select.length;
      openSelectedFile();
    });
  }
  select.addEventListener("change", openSelectedFile);

  const selectState = (view) => [view.title, view.statistics, view.values.file, view.choicesRevision];
  store.watchState(selectState, (view) => {
    const isDirectory = "file" in view.values;
    document.title = `${view.title} · tairt`;
    document.getElementById("chooser").hidden = !isDirectory;
    title.hidden = isDirectory;
    setText(title, view.title);
    setText(document.getElementById("statistics"), view.statistics);
    if (isDirectory) showChoices(select, view.choices.file, view.values.file);
  });
}
