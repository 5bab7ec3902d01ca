"""`Frustum`, the outline of what a camera sees."""

import math
from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import ArrayLike

from tairt.core import transforms, validation
from tairt.core.arrays import compute_bounds
from tairt.core.errors import Error, error_context
from tairt.core.types import Array
from tairt.scene.camera import Camera
from tairt.scene.lens import LensModel
from tairt.scene.lines import Lines, broadcast_to_elements, to_element_colors

DEPTH_FRACTION = 0.08  # Of the diagonal of the cameras' AABB.
FOCUS_FRACTION = 0.2  # For cameras at one position.
RADIUS_FRACTION = 0.015  # Of the depth.
CURVED_EDGE_SEGMENT_COUNT = 24
BISECTION_COUNT = 20
# The triangle that marks the top of the image, in multiples of the image plane's shorter side.
MARKER_HALF_WIDTH = 0.25
MARKER_HEIGHT = 0.25


def _clip_to_valid_range(camera: Camera, pixels: Array) -> Array:
    """Move each of `pixels` (N, 2) that has no ray toward the principal point, until it has one."""
    center = camera.K[:2, 2]
    fractions = np.zeros((len(pixels), 1))
    for step in 0.5 ** np.arange(BISECTION_COUNT + 1):
        candidates = np.minimum(fractions + step, 1)
        _, directions = camera.generate_rays(center + candidates * (pixels - center))
        fractions = np.where(np.isfinite(directions[:, :1]), candidates, fractions)
    return center + fractions * (pixels - center)


def _create_marker(camera: Camera, base: Array, size: float) -> Array:
    """Create the closed triangle (4, 3) that stands on the world-space point `base` and points up in the image."""
    right, down = camera.world_from_camera[:3, :2].T * size
    corners = [base - MARKER_HALF_WIDTH * right, base - MARKER_HEIGHT * down, base + MARKER_HALF_WIDTH * right]
    return np.array([*corners, corners[0]])


def _create_panorama_polylines(camera: Camera, depth: float) -> list[Array]:
    """Create the equator and two meridians of a sphere, and the ray through the center of the image."""
    angles = np.linspace(0, 2 * np.pi, 4 * CURVED_EDGE_SEGMENT_COUNT + 1)
    circle = depth * np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])
    local_polylines = [*(np.roll(circle, shift, axis=1) for shift in range(3)), np.array([(0, 0, 0), (0, 0, depth)])]
    polylines = [transforms.transform_points(camera.world_from_camera, points) for points in local_polylines]
    return [*polylines, _create_marker(camera, camera.eye - depth * camera.world_from_camera[:3, 1], depth)]


def _create_polylines(camera: Camera, depth: float) -> list[Array]:
    """Create the border of the image at `depth`, the rays through its corners, and the marker of its top."""
    if camera.is_panoramic:
        return _create_panorama_polylines(camera, depth)
    step_count = 2 if camera.is_linear else CURVED_EDGE_SEGMENT_COUNT
    corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)]) * camera.size - 0.5
    steps = np.arange(4 * step_count + 1) / step_count
    pixels = np.column_stack([np.interp(steps, range(5), column) for column in corners.T])
    if not camera.is_linear:
        pixels = _clip_to_valid_range(camera, pixels)
    border = camera.unproject(np.full(len(pixels), depth), pixels, is_distance=camera.model == LensModel.FISHEYE)
    origins, _ = camera.generate_rays(pixels[::step_count])
    far_corners = border[::step_count]
    size = min(math.dist(*far_corners[:2]), math.dist(*far_corners[1:3]))
    marker = _create_marker(camera, border[step_count // 2], size)
    polylines = [*np.stack([origins, far_corners], axis=1)[:4], *([origins] if camera.orthographic else [])]
    return [*polylines, far_corners, marker[:3]] if camera.is_linear else [*polylines, border, marker]


class Frustum(Lines):
    """The outline of the view of one or more cameras, in world space, with a triangle above the top of each image.

    The border of a distorted or fisheye image is curved, an orthographic camera is a box, and a panorama is a sphere.

    cameras: a `Camera`, or a list or a dictionary of them.
    depth: that of the image plane, in world units; for a fisheye or a panorama, its distance. The default is 8 % of
        the diagonal of the cameras' AABB or, if they have one position, 20 % of the first one's `focus`.
    radius: that of the lines. The default is 1.5 % of `depth`. colors: one, or one for each camera, as for `Lines`.
    """

    def __init__(
        self,
        cameras: Camera | Iterable[Camera] | Mapping[str, Camera],
        depth: float | None = None,
        radius: float | None = None,
        colors: ArrayLike | None = None,
    ) -> None:
        with error_context("cameras"):
            items = cameras.values() if isinstance(cameras, Mapping) else cameras
            items = items if isinstance(items, Iterable) else [items]
            camera_list: list[Camera] = [validation.check_type(item, Camera) for item in items]
            if not camera_list:
                raise Error("expected at least one camera, got 0")
        if depth is None:
            diagonal = math.dist(*compute_bounds(np.array([camera.eye for camera in camera_list])))
            depth = DEPTH_FRACTION * diagonal or FOCUS_FRACTION * camera_list[0].focus
        with error_context("depth"):
            depth = validation.to_positive(depth)
        polyline_lists = [_create_polylines(camera, depth) for camera in camera_list]
        if colors is not None:
            with error_context("colors"):
                camera_colors = broadcast_to_elements(to_element_colors(colors), 1, len(camera_list), "camera")
            colors = np.repeat(camera_colors, [len(polylines) for polylines in polyline_lists], axis=0)
        polylines = [polyline for camera_polylines in polyline_lists for polyline in camera_polylines]
        super().__init__(polylines, RADIUS_FRACTION * depth if radius is None else radius, colors)
