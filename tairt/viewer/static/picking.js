// Shows the surface under a click, and centers the view on it after a double click.

import { createTextElement } from "./dom.js";
import { centerPose } from "./orbit.js";

/** Returns the `click` handler of `listenForGestures`. */
export function initializePicking(connection, store) {
  const figure = document.getElementById("figure");
  const marker = document.getElementById("marker");
  const card = document.getElementById("hit");
  let request = null;

  const getViewKey = () => JSON.stringify(["file", "pose", "time", "size"].map((name) => store.view.values[name]));

  function hideHit() {
    request = null;
    marker.hidden = true;
    card.hidden = true;
  }

  connection.addListener("pick", ({ x, y, position, properties }) => {
    if (request?.x !== x || request?.y !== y) return;
    if (position === null) return hideHit();
    if (request.isDouble) return store.update({ pose: centerPose(store.view.values.pose, position) });
    card.replaceChildren();
    for (const [name, text] of properties) card.append(createTextElement("dt", name), createTextElement("dd", text));
    marker.style.left = `${100 * x}%`;
    marker.style.top = `${100 * y}%`;
    marker.hidden = false;
    card.hidden = false;
  });
  store.addListener(() => request && request.viewKey !== getViewKey() && hideHit());

  return (click, isDouble) => {
    const bounds = figure.getBoundingClientRect();
    const x = (click.x - bounds.left) / bounds.width;
    const y = (click.y - bounds.top) / bounds.height;
    if (!(x >= 0 && x < 1 && y >= 0 && y < 1)) return hideHit();
    request = { x, y, isDouble, viewKey: getViewKey() };
    connection.send({ type: "pick", x, y });
  };
}
