// Camera motions. A pose is { eye, target, fov }, in world space and degrees; `up` is a unit vector.

const MAX_ELEVATION = (89.9 * Math.PI) / 180;
// Closer than this fraction of its coordinates, the direction from the eye to the target has too few digits.
const MIN_RELATIVE_DISTANCE = 1e-11;

const add = (a, b) => a.map((value, axis) => value + b[axis]);
const subtract = (a, b) => a.map((value, axis) => value - b[axis]);
const scale = (a, factor) => a.map((value) => value * factor);
const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
const cross = (a, b) => [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]];
const computeLength = (a) => Math.hypot(...a);
const normalize = (a) => scale(a, 1 / computeLength(a));
const computeHalfHeight = (fov) => Math.tan((fov * Math.PI) / 360);

/** Returns the distance to the target, and the unit vectors toward the eye and the right of the image. */
function computeFrame({ eye, target }, up) {
  const offset = subtract(eye, target);
  const backward = normalize(offset);
  const right = cross(up, backward);
  const isVertical = computeLength(right) < 1e-8;
  return { distance: computeLength(offset), backward, right: isVertical ? [up[1], up[2], up[0]] : normalize(right) };
}

/** Rotates the eye about the target, by angles in radians. */
export function orbitPose(pose, up, azimuthChange, elevationChange) {
  const { distance, backward, right } = computeFrame(pose, up);
  const unclampedElevation = Math.atan2(dot(backward, up), computeLength(cross(backward, up))) + elevationChange;
  const elevation = Math.max(-MAX_ELEVATION, Math.min(unclampedElevation, MAX_ELEVATION));
  const horizontal = add(scale(cross(right, up), Math.cos(azimuthChange)), scale(right, Math.sin(azimuthChange)));
  const direction = add(scale(horizontal, Math.cos(elevation)), scale(up, Math.sin(elevation)));
  return { ...pose, eye: add(pose.target, scale(direction, distance)) };
}

/** Moves the scene right by `x` and down by `y`, in image heights at the depth of the target. */
export function panPose(pose, up, x, y) {
  const { distance, backward, right } = computeFrame(pose, up);
  const height = 2 * distance * computeHalfHeight(pose.fov);
  return centerPose(pose, add(pose.target, add(scale(right, -x * height), scale(cross(backward, right), y * height))));
}

/** Multiplies the distance from the target to the eye by `factor`. */
export function dollyPose(pose, factor) {
  const offset = scale(subtract(pose.eye, pose.target), factor);
  if (factor < 1 && computeLength(offset) < MIN_RELATIVE_DISTANCE * computeLength(pose.target)) return pose;
  return { ...pose, eye: add(pose.target, offset) };
}

/** Translates the camera so that its target is `target`. */
export function centerPose(pose, target) {
  return { ...pose, eye: add(target, subtract(pose.eye, pose.target)), target };
}

/** Sets the field of view, and moves the eye so that objects at the target keep their size. */
export function setFieldOfView(pose, fov) {
  return { ...dollyPose(pose, computeHalfHeight(pose.fov) / computeHalfHeight(fov)), fov };
}
