// Draws the server's frames. Over a coarse frame, the color bar is a separate image at the full resolution.

async function drawImage(canvas, image) {
  const bitmap = await createImageBitmap(image);
  if (canvas.width !== bitmap.width) canvas.width = bitmap.width;
  if (canvas.height !== bitmap.height) canvas.height = bitmap.height;
  canvas.getContext("bitmaprenderer").transferFromImageBitmap(bitmap);
}

export function initializeDisplay(connection) {
  const figure = document.getElementById("figure");
  const canvas = document.getElementById("image");
  const overlay = document.getElementById("overlay");
  let pendingDraw = Promise.resolve(); // Images decode concurrently, and must be drawn in order.

  function enqueueDraw(draw) {
    pendingDraw = pendingDraw.then(draw).catch(reportError);
  }

  async function drawFrame(frame) {
    await drawImage(canvas, frame.image);
    canvas.dataset.frameIndex = frame.index;
    canvas.dataset.isFinal = frame.is_final;
    overlay.hidden = !frame.has_overlay;
    figure.style.setProperty("--aspect-ratio", frame.aspect_ratio);
    figure.hidden = false;
  }

  connection.addListener("overlay", ({ image }) => enqueueDraw(() => drawImage(overlay, image)));
  connection.addListener("frame", (frame) => {
    canvas.dataset.isFinal = false;
    enqueueDraw(() => drawFrame(frame).finally(() => connection.send({ type: "acknowledge" })));
  });
}
