"""The far-field expansion of the solid angle of a group of triangles, to second order (Barill et al. 2018).

Each child slot of a BVH node has one: a bounding sphere, and for each axis i the symmetric matrix of moments
Q_i = integral of n_i h h^T dA, with the unit normal n and h = (x - center, 1). Lengths are in units of the radius, so
no power of a length can overflow. The matrices are complete, which makes them valid under any affine transform.

The expansions of a node are stored together, with one row of slots for each component.
"""

import itertools
from typing import Any

from tairt.device.records import Record, as_int, load_float, load_vector
from tairt.device.runtime import ti
from tairt.device.types import Static, Vec3
from tairt.geometry.bvh import nodes
from tairt.queries.instance_frames import apply_metric

Mat4: Any = ti.types.matrix(4, 4, ti.f32)

# The rows of an expansion, after the center:
RADIUS_ROW = 3
FIRST_MOMENT_ROW = 4
MOMENT_ELEMENTS = tuple(itertools.combinations_with_replacement(range(4), 2))
MOMENT_COUNT = len(MOMENT_ELEMENTS)
MOMENT_ROWS = [[MOMENT_ELEMENTS.index((min(j, k), max(j, k))) for k in range(4)] for j in range(4)]
ROW_COUNT = FIRST_MOMENT_ROW + 3 * MOMENT_COUNT


class ExpansionRange(Record):
    """Locates the expansions of the nodes of one `BvhBatch`."""

    first_node: ti.i32  # the address of its first node
    first_expansion: ti.i32


@ti.func
def get_expansion_address(heap: Static, expansion_range: Static, node: ti.i32) -> ti.i32:
    """Return the address of the expansion in slot 0 of the node at the address `node`."""
    node_index = ti.cast(ti.cast(node - expansion_range.first_node, ti.u32) // nodes.get_node_words(heap), ti.i32)
    address = expansion_range.first_expansion + node_index * (ROW_COUNT * nodes.get_width(heap))
    return address & ((1 << 30) - nodes.get_width(heap))  # tells LLVM that adding a slot cannot overflow


@ti.func
def load_sphere(heap: Static, address: ti.i32) -> "tuple[Vec3, ti.f32]":
    """Return the center and the radius of the expansion at `address`."""
    width = ti.static(nodes.get_width(heap))
    return load_vector(heap, address, 3, width), load_float(heap, address + RADIUS_ROW * width)


@ti.func
def store_sphere(heap: Static, address: ti.i32, center: Vec3, radius: ti.f32) -> None:
    for row in ti.static(range(FIRST_MOMENT_ROW)):
        heap[address + row * nodes.get_width(heap)] = as_int(
            radius if ti.static(row == RADIUS_ROW) else center[row % 3]
        )


@ti.func
def load_moments(heap: Static, address: ti.i32, axis: ti.i32) -> Mat4:
    width = ti.static(nodes.get_width(heap))
    values = load_vector(heap, address + (FIRST_MOMENT_ROW + axis * MOMENT_COUNT) * width, MOMENT_COUNT, width)
    return ti.Matrix([[values[row] for row in ti.static(rows)] for rows in ti.static(MOMENT_ROWS)])


@ti.func
def store_moments(heap: Static, address: ti.i32, axis: ti.i32, moments: Mat4) -> None:
    for j, k in ti.static(MOMENT_ELEMENTS):
        row = FIRST_MOMENT_ROW + axis * MOMENT_COUNT + ti.static(MOMENT_ROWS[j][k])
        heap[address + row * nodes.get_width(heap)] = as_int(moments[j, k])


@ti.func
def evaluate_expansion(heap: Static, address: ti.i32, space: Static) -> "tuple[ti.f32, ti.f32]":
    """Return the solid angle at the point of `space`, and the ratio of the radius to the distance from the center.

    The angle is valid if that ratio is well below 1. It lacks the factor |det(`space.metric`)|.
    """
    center, radius = load_sphere(heap, address)
    inverse_distance = 1 / apply_metric(space, center - space.point).norm()
    direction = (center - space.point) * inverse_distance
    ratio = radius * inverse_distance
    moments = [load_moments(heap, address, axis) for axis in ti.static(range(3))]
    projected = direction.x * moments[0] + direction.y * moments[1] + direction.z * moments[2]
    divergence = moments[0][0, :] + moments[1][1, :] + moments[2][2, :]
    gradient = direction  # of the distance
    trace = projected[0, 0] + projected[1, 1] + projected[2, 2]
    if ti.static(space.is_anisotropic):
        gram = space.metric.transpose() @ space.metric
        gradient = gram @ direction
        trace = (projected[:3, :3] * gram).sum()
    x, y, z = gradient
    quadratic_form = (
        x * (x * projected[0, 0] + (y + y) * projected[0, 1] + (z + z) * projected[0, 2])
        + y * (y * projected[1, 1] + (z + z) * projected[1, 2])
        + z * (z * projected[2, 2])
    )
    first_order = divergence[3] - 3 * gradient.dot(projected[3, :3])
    second_order = 7.5 * quadratic_form - 1.5 * trace - 3 * gradient.dot(divergence[:3])
    return ratio * ratio * (projected[3, 3] + ratio * (first_order + ratio * second_order)), ratio
