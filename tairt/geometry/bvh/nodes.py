"""Accessors of nodes and leaves that hide the BVH format, for traversals other than those of rays.

The loops over `get_width` children and over `count_leaf_lanes` primitives are SIMD loops in the format BVH8.
"""

from tairt.device.records import load_vector
from tairt.device.runtime import ti
from tairt.device.types import Int3, Static, Vec3, macro
from tairt.geometry.bvh import bvh4_layout, bvh8_layout
from tairt.geometry.bvh.layout import NODE, SPHERES, TRIANGLES


@macro
def get_width(heap: Static) -> int:
    """Return the number of child slots of a node in the field `heap`."""
    return bvh4_layout.WIDTH if heap.is_bvh4 else bvh8_layout.WIDTH


@macro
def get_node_words(heap: Static) -> int:
    return bvh4_layout.NODE_WORDS if heap.is_bvh4 else bvh8_layout.NODE_WORDS


@macro
def get_stack_size(heap: Static) -> int:
    """Return a stack size for one BLAS or the TLAS, if each node pushes all its children."""
    depth = bvh4_layout.MAX_DEPTH if heap.is_bvh4 else bvh8_layout.MAX_LEVEL_COUNT // 2
    return depth * (get_width(heap) - 1) + get_width(heap) + 1


@ti.func
def get_reference_type(heap: Static, reference: ti.i32) -> ti.i32:
    """Return NODE, TRIANGLES, SPHERES or INSTANCE."""
    if ti.static(heap.is_bvh4):
        reference_type = reference & bvh4_layout.TYPE_MASK
        return ti.select(reference_type >= bvh4_layout.BLAS_NODE, NODE, reference_type)
    return reference & bvh8_layout.TYPE_MASK


@ti.func
def get_reference_address(heap: Static, reference: ti.i32) -> ti.i32:
    if ti.static(heap.is_bvh4):
        return bvh4_layout.get_address(reference)
    return reference & bvh8_layout.ADDRESS_MASK


@ti.func
def get_node_address(heap: Static, reference: ti.i32) -> ti.i32:
    """Return `get_reference_address` for a node, in a form from which LLVM infers its alignment."""
    if ti.static(heap.is_bvh4):
        return bvh4_layout.get_address(reference)
    return reference & bvh8_layout.NODE_MASK


@ti.func
def load_child_reference(heap: Static, node: ti.i32, slot: ti.i32) -> ti.i32:
    """Return the reference in `slot` of the node at the address `node`, or 0 if the slot is unused."""
    if ti.static(heap.is_bvh4):
        reference = heap[node + bvh4_layout.CHILD_REFS + slot]
        return ti.select(reference == bvh4_layout.EMPTY_LEAF, 0, reference)
    return heap[node + bvh8_layout.CHILD_REFS + slot]


@ti.func
def load_child_bounds(heap: Static, node: ti.i32, slot: ti.i32) -> tuple[Vec3, Vec3]:
    """Return the lower and upper bounds of the child in a used `slot`."""
    if ti.static(heap.is_bvh4):
        origin = load_vector(heap, node + bvh4_layout.GRID_ORIGIN)
        step = load_vector(heap, node + bvh4_layout.GRID_STEP)
        lower_words = Int3([heap[node + bvh4_layout.LOWER_BOUNDS + axis] for axis in ti.static(range(3))])
        upper_words = Int3([heap[node + bvh4_layout.UPPER_BOUNDS + axis] for axis in ti.static(range(3))])
        grid_start = origin + bvh4_layout.GRID_BIAS * step
        return (
            grid_start + bvh4_layout.decode_bytes(lower_words, slot) * step,
            grid_start + bvh4_layout.decode_bytes(upper_words, slot) * step,
        )
    return load_vector(heap, node + slot, 3, 16), load_vector(heap, node + 8 + slot, 3, 16)


@ti.func
def count_leaf_lanes(heap: Static, leaf: ti.i32, primitive_type: Static) -> ti.i32:
    """Return the number of lanes, at most 4, of the leaf at the address `leaf`. Vertex 0 of an unused lane is NaN."""
    if ti.static(heap.is_bvh4):
        word_count = ti.static(bvh4_layout.PRIMITIVE_WORDS[primitive_type])
        last_word = leaf + ti.static({TRIANGLES: 9, SPHERES: 4}[primitive_type])
        lane_count = 1
        while heap[last_word + (lane_count - 1) * word_count] & bvh4_layout.HAS_NEXT != 0:
            lane_count += 1
        return lane_count
    return bvh8_layout.LEAF_WIDTH


@ti.func
def get_primitive_address(heap: Static, leaf: ti.i32, lane: ti.i32, primitive_type: Static) -> ti.i32:
    return leaf + lane * ti.static(bvh4_layout.PRIMITIVE_WORDS[primitive_type] if heap.is_bvh4 else 1)
