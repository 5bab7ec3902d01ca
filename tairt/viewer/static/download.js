// Requests the image at its full size, shows the progress, and saves the file.

const OBJECT_URL_LIFETIME_MILLISECONDS = 60_000;

export function initializeDownload(connection, store) {
  const button = document.getElementById("download");
  const dialog = document.getElementById("download-dialog");

  function showProgress(progress) {
    document.getElementById("download-progress").value = progress;
    document.getElementById("download-percentage").textContent = `${Math.floor(100 * progress)}%`;
  }

  function saveFile({ image, file_name: fileName }) {
    if (!dialog.open) return;
    const url = URL.createObjectURL(image);
    Object.assign(document.createElement("a"), { href: url, download: fileName }).click();
    setTimeout(() => URL.revokeObjectURL(url), OBJECT_URL_LIFETIME_MILLISECONDS);
    dialog.close();
  }

  button.addEventListener("click", () => {
    if (!connection.send({ type: "download" })) return;
    document.getElementById("download-title").textContent = `Rendering ${store.view.values.size.join(" × ")} pixels`;
    showProgress(0);
    dialog.showModal();
  });
  document.getElementById("cancel-download").addEventListener("click", () => dialog.close());
  dialog.addEventListener("close", () => dialog.open || connection.send({ type: "cancel_download" }));
  connection.addListener("status", ({ phase, progress }) => phase === "downloading" && showProgress(progress));
  connection.addListener("download", saveFile);
  for (const type of ["error", "close"]) connection.addListener(type, () => dialog.close());
  store.addListener(({ values }) => (button.disabled = !("size" in values)));
}
