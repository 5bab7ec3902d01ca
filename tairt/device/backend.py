"""The compile-time choices in which the back ends differ."""

from dataclasses import dataclass
from enum import Enum


class BvhFormat(Enum):
    """A node and leaf layout, together with its builder and its traversal."""

    BVH8 = "bvh8"  # 8-wide float32 nodes and SIMD leaves, from the binned SAH builder
    BVH4 = "bvh4"  # 4-wide quantized nodes, from the LBVH builder


@dataclass(frozen=True)
class BackendConfig:
    """The CPU can run both configurations, so tests reach the GPU's algorithms without a GPU."""

    lane_count: int  # rays per thread: the pixels of a tile, or 1
    uses_packets: bool  # rays with a common origin are traced as a packet; requires BVH8 and lane_count = 64
    bvh_format: BvhFormat


BACKEND_CONFIGS = {
    "cpu": BackendConfig(lane_count=64, uses_packets=True, bvh_format=BvhFormat.BVH8),
    "cuda": BackendConfig(lane_count=1, uses_packets=False, bvh_format=BvhFormat.BVH4),
}
