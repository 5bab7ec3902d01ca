"""The space that animated models occupy during their clips."""

import numpy as np

from tairt.core.types import Array
from tairt.scene.animation.animated_model import AnimatedModel
from tairt.scene.instance import Instance
from tairt.scene.instance_table import flatten_instances
from tairt.scene.scene import Scene

# The number of poses that are sampled is POSED_VERTEX_BUDGET / the vertex count, within these bounds.
MIN_POSE_COUNT = 32
MAX_POSE_COUNT = 256
POSED_VERTEX_BUDGET = 4_000_000
VERTICES_PER_PART = 500  # A part takes about as long to pose as this many vertices.
POINTS_PER_POSE = 1000


def _select_sample_times(model: AnimatedModel) -> Array:
    """Select times that cover the clip: evenly spaced ones, and keys, at which linear motion has its extremes."""
    animation = model.animation
    vertex_count = sum(
        (len(attachment.vertices) + VERTICES_PER_PART) * len(attachment.node_indices)
        for attachment in animation.attachments
    )
    half_count = int(np.clip(POSED_VERTEX_BUDGET // vertex_count, MIN_POSE_COUNT, MAX_POSE_COUNT)) // 2
    key_times = np.unique(np.concatenate([[0], *(channel.times for channel in animation.clip.channels)]))
    key_indices = np.linspace(0, len(key_times) - 1, half_count).round().astype(int)
    times = np.union1d(np.linspace(0, model.duration, half_count), key_times[key_indices])
    return np.clip(times, 0, np.nextafter(model.duration, 0))  # A loop is back at its start at `duration`.


def _reduce_points(points: Array) -> Array:
    """Select about POINTS_PER_POSE of `points` (N, 3), including the extreme ones along each axis."""
    if len(points) <= POINTS_PER_POSE:
        return points
    extreme_indices = [index for column in points.T for index in (column.argmin(), column.argmax())]
    return np.concatenate([points[:: len(points) // POINTS_PER_POSE], points[extreme_indices]])


def compute_motion_hull(scene: Scene) -> Array:
    """Compute world-space points (N, 3) that bound the shapes of `scene`, and every pose of its animated models."""
    point_sets = [scene.flatten_instances().compute_hull_points()]
    for track in scene.tracks:
        if isinstance(model := track.curve, AnimatedModel) and isinstance(track.target, Instance):
            for time in _select_sample_times(model).tolist():
                instance = Instance(model.get_pose(time), transform=track.target.transform)
                point_sets.append(_reduce_points(flatten_instances([instance]).compute_hull_points()))
    return np.concatenate(point_sets)
