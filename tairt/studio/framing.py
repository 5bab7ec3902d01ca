"""Fits cameras to point sets."""

import math

import attrs
import numpy as np

from tairt.core import transforms
from tairt.core.arrays import compute_bounds
from tairt.core.types import Array
from tairt.scene.camera import Camera
from tairt.scene.colorbar import Colorbar, compute_reserved_width
from tairt.studio.lens_framing import create_inscribed_pinhole

FILL_FRACTION = 0.82  # Of the image's width or height.
MAX_EXTREME_POINT_CANDIDATES = 20_000
SWEEP_SLAB_COUNT = 64
SWEEP_ANGLE_COUNT = 72


def compute_direction_from_angles(azimuth: float, elevation: float) -> Array:
    """Compute a unit vector (3,) from angles in degrees. The azimuth is about +y, from +z toward +x."""
    phi = math.radians(azimuth)
    theta = math.radians(elevation)
    return np.array([math.sin(phi) * math.cos(theta), math.sin(theta), math.cos(phi) * math.cos(theta)])


def compute_azimuth(direction: Array) -> float:
    """Compute the azimuth of `direction` (3,) in degrees, as `compute_direction_from_angles` defines it."""
    return math.degrees(math.atan2(direction[0], direction[2] + 0.0))  # Adding 0.0 converts -0.0 to 0.0.


def compute_half_extents(camera: Camera, fraction: float = 1) -> Array:
    """Compute half the width and height (2,) of `fraction` of the camera's view, at a depth of 1."""
    return fraction * np.array(camera.size) / 2 / np.abs(np.diag(camera.K)[:2])


def fit_camera(camera: Camera, points: Array, colorbar: Colorbar | None = None) -> Camera:
    """Translate `camera` so that world-space `points` (N, 3) are centered and fill FILL_FRACTION of its image.

    An orthographic camera is also zoomed. The columns that `colorbar` needs do not count as part of the image.
    """
    if reserved_width := compute_reserved_width(colorbar, camera.size):
        cropped_camera = attrs.evolve(camera, size=(camera.size[0] - reserved_width, camera.size[1]))
        return attrs.evolve(fit_camera(cropped_camera, points), size=camera.size)
    if not camera.is_linear:
        pinhole = fit_camera(create_inscribed_pinhole(camera), points)
        return attrs.evolve(camera, world_from_camera=pinhole.world_from_camera, focus=pinhole.focus)
    rotation = camera.world_from_camera[:3, :3]
    center = compute_bounds(points).mean(axis=0)
    offsets = rotation.T @ (points - center).T  # (3, N), along the camera's axes.
    extent = max(float(np.abs(offsets).max()), 1e-30)
    half_extents = compute_half_extents(camera, FILL_FRACTION)
    # The center of the image on the plane z = 1. It is nonzero if the principal point is off-center.
    view_center = (np.linalg.inv(camera.K) @ [*(np.array(camera.size) - 1) / 2, 1])[:2]
    if camera.orthographic:
        lower = offsets.min(axis=1)
        upper = offsets.max(axis=1)
        zoom = 1 / max(((upper - lower)[:2] / 2 / half_extents).max(), 1e-30)
        eye = np.array([*((lower + upper)[:2] / 2 - view_center / zoom), lower[2] - extent])
        camera = attrs.evolve(camera, K=camera.K @ np.diag([zoom, zoom, 1]))
    else:
        # Translate each of the four frustum planes until it touches a point. The intersection of two opposite
        # planes is the closest valid eye position for that image axis.
        sheared = offsets[:2] - view_center[:, None] * offsets[2]
        positive_planes = (sheared - half_extents[:, None] * offsets[2]).max(axis=1)
        negative_planes = (-sheared - half_extents[:, None] * offsets[2]).max(axis=1)
        eye_z = min((-(positive_planes + negative_planes) / (2 * half_extents)).min(), offsets[2].min() - 0.1 * extent)
        eye = np.array([*((positive_planes - negative_planes) / 2 + view_center * eye_z), eye_z])
    world_from_camera = transforms.translate(center + rotation @ eye)
    world_from_camera[:3, :3] = rotation
    return attrs.evolve(camera, world_from_camera=world_from_camera, focus=-eye[2])


def select_extreme_points(points: Array) -> Array:
    """Select a few hundred of `points` (N, 3) that have approximately the same convex hull."""
    grid = np.indices((7, 7, 7)).reshape(3, -1).T - 3.0
    directions = grid[np.abs(grid).max(axis=1) == 3]
    candidates = points[:: len(points) // MAX_EXTREME_POINT_CANDIDATES + 1]
    support_points = candidates[(directions @ (candidates - candidates[0]).T).argmax(axis=1)]
    return np.vstack([support_points, points[points.argmin(axis=0)], points[points.argmax(axis=0)]])


def compute_swept_hull(points: Array, center: Array, axis: Array) -> Array:
    """Compute points (M, 3) that bound `points` (N, 3) as they rotate about the unit `axis` through `center`."""
    basis = transforms.build_orthonormal_basis(axis)
    x, y, heights = basis.T @ (points - center).T
    slab_edges = np.linspace(heights.min(), heights.max(), SWEEP_SLAB_COUNT + 1)
    slab_radii = np.zeros(SWEEP_SLAB_COUNT)
    np.maximum.at(slab_radii, np.clip(slab_edges.searchsorted(heights) - 1, 0, SWEEP_SLAB_COUNT - 1), np.hypot(x, y))

    # Each slab is bounded by a ring at its lower edge and a ring at its upper edge.
    ring_radii = np.tile(slab_radii, 2)
    ring_heights = np.append(slab_edges[:-1], slab_edges[1:])
    angles = np.linspace(0, 2 * math.pi, SWEEP_ANGLE_COUNT)[:, None]
    rings = np.broadcast_arrays(ring_radii * np.cos(angles), ring_radii * np.sin(angles), ring_heights)
    return center + np.stack(rings, axis=-1).reshape(-1, 3) @ basis.T
