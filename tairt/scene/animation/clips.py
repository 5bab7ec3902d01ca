"""Animation clips of a node hierarchy, with the interpolation of glTF 2.0's Appendix C."""

from enum import Enum
from typing import NamedTuple

import numpy as np

from tairt.core.arrays import search_ranges
from tairt.core.types import Array


class NodeProperty(Enum):
    TRANSLATION = "translation"
    ROTATION = "rotation"  # A quaternion (w, x, y, z).
    SCALE = "scale"
    WEIGHTS = "weights"  # Of the morph targets of the node's mesh.
    VISIBILITY = "visible"


class Interpolation(Enum):
    STEP = "STEP"
    LINEAR = "LINEAR"
    CUBIC_SPLINE = "CUBICSPLINE"


class Channel(NamedTuple):
    """The keyframes of one property of N nodes. Each node's is constant before its first key and after its last.

    key_counts: (N,). The K keys of all nodes are concatenated.
    times: float32 (K,), non-decreasing for each node, in seconds.
    values: (K, D), or for a cubic spline (K, 3, D): the in-tangent, the value and the out-tangent.
    """

    node_property: NodeProperty
    node_indices: Array
    interpolation: Interpolation
    key_counts: Array
    times: Array
    values: Array

    def evaluate(self, time: float) -> Array:
        """Return the float64 values (N, D) at `time`. A quaternion is not normalized."""
        is_cubic = self.interpolation is Interpolation.CUBIC_SPLINE
        values = self.values[:, 1] if is_cubic else self.values
        last_indices = self.key_counts.cumsum() - 1
        # In float32, the frame at 0.1 s reaches the key that the file rounded from 0.1.
        rounded_time = np.float32(time)
        indices = search_ranges(self.times, last_indices + 1 - self.key_counts, last_indices, rounded_time)
        result = values[indices].astype(np.float64)
        if self.interpolation is Interpolation.STEP:
            return result
        is_between_keys = (indices < last_indices) & (self.times[indices] <= rounded_time)
        indices = indices[is_between_keys]
        start = result[is_between_keys]
        end = values[indices + 1].astype(np.float64)
        start_times = self.times[indices, None].astype(np.float64)
        intervals = self.times[indices + 1, None] - start_times
        t = np.maximum(time - start_times, 0) / intervals
        if is_cubic:
            tangents = (1 - t) * self.values[indices, 2] - t * self.values[indices + 1, 0]
            result[is_between_keys] = start + t * t * (3 - 2 * t) * (end - start) + intervals * t * (1 - t) * tangents
        elif self.node_property is NodeProperty.ROTATION:
            result[is_between_keys] = _slerp_quaternions(start, end, t)
        else:
            result[is_between_keys] = start + t * (end - start)
        return result


def _slerp_quaternions(start: Array, end: Array, fraction: Array) -> Array:
    """Interpolate unit quaternions (N, 4) by `fraction` (N, 1) along the shorter arc. The result is not normalized."""
    cosines = (start * end).sum(axis=1, keepdims=True)
    arcs = np.arccos(np.minimum(np.abs(cosines), 1 - 1e-15))
    return np.sin((1 - fraction) * arcs) * start + np.copysign(np.sin(fraction * arcs), cosines) * end


class Clip(NamedTuple):
    """Channels that play together from the time 0 until `duration`, in seconds."""

    channels: tuple[Channel, ...] = ()
    duration: float = 0.0

    def find_nodes(self, node_property: NodeProperty) -> set[int]:
        """Return the indices of the nodes whose `node_property` is animated."""
        channels = [channel for channel in self.channels if channel.node_property is node_property]
        return {index for channel in channels for index in channel.node_indices.tolist()}
