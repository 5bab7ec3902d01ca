"""The center and the scale that map a shape's coordinates to its local space.

Meshes of one model that share vertices, such as the materials of a closed surface, get one frame. A shared vertex and a
ray are then rounded equally in each, so intersection is watertight across their seams.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tairt.core.arrays import hash_rows
from tairt.scene.mesh import Mesh
from tairt.scene.shapes import Points

type BoundedShape = Mesh | Points

MAX_CENTER_SAMPLE_COUNT = 255


class LocalFrame(NamedTuple):
    """Local space is (shape coordinates - `center`) / `scale`."""

    center: tuple[float, ...]
    scale: float


def count_primitives(*shapes: BoundedShape) -> int:
    return sum(len(shape.faces if isinstance(shape, Mesh) else shape.xyz) for shape in shapes)


def select_frame(*shapes: BoundedShape) -> LocalFrame:
    """Select one frame for `shapes`.

    The center is a median, so precision is highest where most primitives are, even next to a very large triangle.
    The scale is a power of two, so it adds no rounding error.
    """
    stride = -(-count_primitives(*shapes) // MAX_CENTER_SAMPLE_COUNT)
    blocks = [
        shape.vertices[shape.faces[::stride].ravel()] if isinstance(shape, Mesh) else shape.xyz[::stride]
        for shape in shapes
    ]
    samples = np.sort(np.concatenate(blocks), axis=0)
    radii = [float(shape.radius.max()) for shape in shapes if isinstance(shape, Points)]
    scale = math.ldexp(1, math.frexp(max(*(samples[-1] - samples[0]).tolist(), *radii))[1])
    return LocalFrame(tuple(samples[len(samples) // 2].tolist()), scale)


def _group_connected_meshes(meshes: Sequence[Mesh]) -> Iterator[list[Mesh]]:
    """Yield each group of two or more `meshes` that shared vertex positions connect."""
    # A key has the mesh's index in its low bits, because sorting is several times faster than `argsort`.
    index_mask = np.uint64((1 << len(meshes).bit_length()) - 1)
    vertex_sets = [mesh.get_referenced_vertices() for mesh in meshes]
    keys = hash_rows(list(np.concatenate(vertex_sets).T)) & ~index_mask
    keys |= np.arange(len(meshes), dtype=np.uint64).repeat([len(vertices) for vertices in vertex_sets])
    keys.sort()
    differences = keys[1:] ^ keys[:-1]
    positions = np.flatnonzero((differences != 0) & (differences <= index_mask))
    pairs = np.unique((keys[positions] & index_mask) << 32 | keys[positions + 1] & index_mask)
    groups = [[index] for index in range(len(meshes))]  # the group of each mesh
    for first_index, second_index in zip((pairs >> 32).tolist(), (pairs & index_mask).tolist(), strict=True):
        smaller, larger = sorted((groups[first_index], groups[second_index]), key=len)
        if smaller is not larger:
            larger += smaller
            for index in smaller:
                groups[index] = larger
    for index, group in enumerate(groups):
        if len(group) > 1 and group[0] == index:
            yield [meshes[member] for member in group]


def select_shared_frames(meshes: Sequence[Mesh]) -> dict[BoundedShape, LocalFrame]:
    """Return the frame of each of `meshes` that shares a vertex with another. They have one coordinate system."""
    frames: dict[BoundedShape, LocalFrame] = {}
    for group in _group_connected_meshes(meshes):
        frames |= dict.fromkeys(group, select_frame(*group))
    return frames
