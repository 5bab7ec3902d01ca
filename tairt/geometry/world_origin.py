"""The point of a scene that becomes the origin of float32 world space, where precision is highest."""

import numpy as np

from tairt.core.types import Array

MAX_MEDIAN_SAMPLE_COUNT = 255
CELL_SIZE_RATIO = 64  # instances share an anchor within a grid cell of this many times their size
MIN_DISTANCE_RATIO = 16  # an anchor replaces the default origin only if it is this much closer to the viewpoint
CELL_HASH_WEIGHTS = np.sqrt([2, 3, 5, 7])


class WorldOrigins:
    """A default origin, at the median of the instances, and anchors at the instances that are too far from it.

    The selection depends only on the instances and the viewpoint, and most scenes have no anchor.
    world_from_local: (N, 4, 4), of each instance. is_plane: (N,) bool.
    """

    def __init__(self, world_from_local: Array, is_plane: Array) -> None:
        centers = world_from_local[:, :3, 3]
        samples = centers if is_plane.all() else centers[~is_plane]
        samples = np.sort(samples[:: len(samples) // MAX_MEDIAN_SAMPLE_COUNT + 1], axis=0)
        # A kernel can subtract a float32 origin from rays exactly.
        self._default_origin = (
            samples[len(samples) // 2].astype(np.float32).astype(float) if len(samples) else np.zeros(3)
        )

        linear_maps = world_from_local[:, :3, :3]
        sizes = np.sqrt(np.einsum("nij,nij->n", linear_maps, linear_maps) / 3)
        sizes[is_plane] = np.minimum(sizes[is_plane], sizes.min(initial=np.inf))
        offsets = centers - self._default_origin
        is_distant = np.abs(offsets) @ np.ones(3) > MIN_DISTANCE_RATIO * CELL_SIZE_RATIO * sizes
        exponents = np.frexp(CELL_SIZE_RATIO * sizes[is_distant])[1][:, None]
        cells = np.hstack([np.floor(np.ldexp(offsets[is_distant], -exponents)), exponents])
        first_indices = np.unique(cells @ CELL_HASH_WEIGHTS, return_index=True)[1]
        self._anchors = centers[is_distant][first_indices]
        self._cell_sizes = CELL_SIZE_RATIO * sizes[is_distant][first_indices]

    def select_origin(self, viewpoint: Array | None) -> Array:
        """Return the origin (3,) float64 for rays that start near `viewpoint` (3,). None selects the default."""
        if viewpoint is None or not len(self._anchors):
            return self._default_origin
        distances = np.maximum(np.abs(self._anchors - viewpoint) @ np.ones(3), self._cell_sizes)
        index = distances.argmin()
        is_closer = MIN_DISTANCE_RATIO * distances[index] < np.abs(self._default_origin - viewpoint).sum()
        return self._anchors[index] if is_closer else self._default_origin
