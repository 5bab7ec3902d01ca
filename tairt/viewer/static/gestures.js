// Translates mouse, touch and keyboard input into orbit, pan, zoom and click gestures.

const MAX_CLICK_PIXELS = 5;
const MAX_DOUBLE_CLICK_MILLISECONDS = 400;
const MAX_DOUBLE_CLICK_PIXELS = 20;
const ZOOM_PER_PIXEL = 0.0012; // The logarithm of the distance factor.
const TRACKPAD_PINCH_GAIN = 8; // A browser reports a pinch as a small wheel motion with ctrlKey.
const PIXELS_BY_DELTA_MODE = [1, 30, 300];
const KEY_STEP_PIXELS = 20;
const KEY_DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const KEY_ZOOM_FACTORS = { "+": 1 / 1.1, "=": 1 / 1.1, "-": 1.1 };

const getPosition = (event) => ({ x: event.clientX, y: event.clientY });
const computeDistance = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);

/**
 * Calls `handlers` for the input on `element`: orbit(dx, dy) and pan(dx, dy) in CSS pixels, zoom(distanceFactor),
 * click({ x, y }, isDouble) in client coordinates, and reset().
 */
export function listenForGestures(element, handlers) {
  const positions = new Map(); // By pointer id.
  let isDragging = false;
  let lastClick = null;

  element.addEventListener("pointerdown", (event) => {
    element.setPointerCapture(event.pointerId);
    positions.set(event.pointerId, getPosition(event));
    isDragging = positions.size > 1;
  });

  element.addEventListener("pointermove", (event) => {
    const previous = positions.get(event.pointerId);
    const current = getPosition(event);
    if (!previous || (!isDragging && computeDistance(previous, current) <= MAX_CLICK_PIXELS)) return;
    isDragging = true;
    positions.set(event.pointerId, current);
    const dx = current.x - previous.x;
    const dy = current.y - previous.y;
    const other = [...positions.values()].find((position) => position !== current);
    if (other) {
      handlers.pan(dx / 2, dy / 2);
      handlers.zoom(Math.max(computeDistance(previous, other), 1) / Math.max(computeDistance(current, other), 1));
    } else if (event.buttons > 1 || event.shiftKey || event.ctrlKey || event.metaKey) {
      handlers.pan(dx, dy);
    } else {
      handlers.orbit(dx, dy);
    }
  });

  element.addEventListener("pointerup", (event) => {
    if (!positions.delete(event.pointerId) || isDragging || event.button !== 0) return;
    const click = { ...getPosition(event), time: event.timeStamp };
    const isDouble =
      lastClick !== null &&
      click.time - lastClick.time < MAX_DOUBLE_CLICK_MILLISECONDS &&
      computeDistance(click, lastClick) < MAX_DOUBLE_CLICK_PIXELS;
    lastClick = isDouble ? null : click;
    handlers.click(click, isDouble);
  });

  element.addEventListener("pointercancel", (event) => positions.delete(event.pointerId));
  element.addEventListener("contextmenu", (event) => event.preventDefault());

  element.addEventListener(
    "wheel",
    (event) => {
      event.preventDefault();
      const pixels = event.deltaY * PIXELS_BY_DELTA_MODE[event.deltaMode] * (event.ctrlKey ? TRACKPAD_PINCH_GAIN : 1);
      handlers.zoom(Math.exp(Math.max(-1, Math.min(pixels * ZOOM_PER_PIXEL, 1))));
    },
    { passive: false },
  );

  element.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key in KEY_DIRECTIONS) {
      const move = event.shiftKey ? handlers.pan : handlers.orbit;
      move(...KEY_DIRECTIONS[event.key].map((sign) => sign * KEY_STEP_PIXELS));
    } else if (event.key in KEY_ZOOM_FACTORS) {
      handlers.zoom(KEY_ZOOM_FACTORS[event.key]);
    } else if (event.key.toLowerCase() === "r") {
      handlers.reset();
    } else {
      return;
    }
    event.preventDefault();
  });
}
