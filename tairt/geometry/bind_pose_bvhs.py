"""The BVHs of deforming meshes. Each is built once for the bind pose, and refitted to every pose.

Its topology never depends on an earlier pose, so a frame is the same whichever frames a process rendered before it.
"""

from collections.abc import Callable, Collection

from tairt.geometry.bvh.bvh import BvhBatch
from tairt.geometry.bvh.bvh8 import Bvh8Batch
from tairt.geometry.bvh.primitives import Primitives
from tairt.scene.mesh import Mesh

MAX_POSE_COST_RATIO = 3  # a pose whose refitted BVH costs more than this multiple of the bind pose's gets its own


class BindPoseBvhs:
    """A pool of BVHs by their bind meshes. It has several for meshes that are in several poses at once."""

    def __init__(self) -> None:
        self._keys: dict[Bvh8Batch, tuple[Mesh, ...]] = {}  # of the BVHs that are in use
        self._free_bvhs: dict[tuple[Mesh, ...], list[Bvh8Batch]] = {}

    def recycle_bvhs(self, used_bvhs: Collection[BvhBatch], bind_meshes: Collection[Mesh]) -> None:
        """Free the BVHs that are not among `used_bvhs` for a refit. Discard those of other than `bind_meshes`."""
        self._free_bvhs = {}
        for batch in [batch for batch in self._keys if batch not in used_bvhs]:
            key = self._keys.pop(batch)
            if all(mesh in bind_meshes for mesh in key):
                self._free_bvhs.setdefault(key, []).append(batch)

    def refit_bvhs(
        self, bind_meshes: tuple[Mesh, ...], pose: Primitives, build_bind_pose: Callable[[], BvhBatch]
    ) -> Bvh8Batch | None:
        """Return the BVHs of `bind_meshes`, refitted to `pose`, or None if that makes them too slow to traverse."""
        free_bvhs = self._free_bvhs.get(bind_meshes)
        batch = free_bvhs.pop() if free_bvhs else build_bind_pose()
        assert isinstance(batch, Bvh8Batch)
        self._keys[batch] = bind_meshes
        batch.refit(pose)
        return batch if batch.cost <= MAX_POSE_COST_RATIO * batch.initial_cost else None
