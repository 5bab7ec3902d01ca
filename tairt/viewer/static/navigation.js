// Moves the camera by gestures, by the reset button and by the slider of the field of view.

import { showSliderValue } from "./form.js";
import { listenForGestures } from "./gestures.js";
import { dollyPose, orbitPose, panPose, setFieldOfView } from "./orbit.js";

const ORBIT_RADIANS_PER_STAGE_HEIGHT = 1.5 * Math.PI;

/** `onClick` is the `click` handler of `listenForGestures`. */
export function initializeNavigation(store, onClick) {
  const stage = document.getElementById("stage");
  const figure = document.getElementById("figure");
  const fovSlider = document.getElementById("fov");

  function moveCamera(transformPose) {
    if (!store.view?.values.pose || figure.hidden) return;
    store.update({ pose: transformPose(store.view.values.pose, store.view.up) });
  }

  function resetView() {
    store.update({ pose: null });
  }

  listenForGestures(stage, {
    orbit(dx, dy) {
      const radiansPerPixel = ORBIT_RADIANS_PER_STAGE_HEIGHT / stage.clientHeight;
      moveCamera((pose, up) => orbitPose(pose, up, -dx * radiansPerPixel, dy * radiansPerPixel));
    },
    pan: (dx, dy) => moveCamera((pose, up) => panPose(pose, up, dx / figure.clientHeight, dy / figure.clientHeight)),
    zoom: (factor) => moveCamera((pose) => dollyPose(pose, factor)),
    click: onClick,
    reset: resetView,
  });
  document.getElementById("reset-view").addEventListener("click", resetView);
  fovSlider.addEventListener("input", () => moveCamera((pose) => setFieldOfView(pose, fovSlider.valueAsNumber)));
  store.watchState(
    ({ values }) => values.pose?.fov,
    ({ values }) => values.pose && showSliderValue(fovSlider, values.pose.fov),
  );
}
