"""The records that both BVH formats share, and accessors of primitives that hide the format.

`bvh8_layout.py` and `bvh4_layout.py` describe the two formats.
"""

from tairt.device.records import Record, as_float, load_float, load_vector, load_words
from tairt.device.runtime import ti
from tairt.device.types import Mat3, Static, Vec3
from tairt.geometry.bvh.bvh8_layout import LEAF_WIDTH, SPHERE_IDS, SPHERE_RADII, TRIANGLE_IDS

# The types of references and of instances. They are integers because kernels store them in the bits of a reference.
NODE = 0
TRIANGLES = 1
SPHERES = 2
INSTANCE = 3
PLANE = 4

# Offsets from a primitive's address in the format BVH4:
BVH4_TRIANGLE_ID = 9
BVH4_SPHERE_RADIUS = 3
BVH4_SPHERE_ID = 4


class InstanceRecord(Record, align=8):
    """An instance. Its local space is that of its shape, centered and scaled for float32; a plane is z = 0 there."""

    local_from_world: Mat3
    local_offset: Vec3  # the translation of the transform to local space
    blas_ref: ti.i32  # the reference to the root of the BLAS, or 0 for a plane
    world_from_local: Mat3
    error_scale: Vec3  # for each row of `local_from_world`, the sum of its absolute values
    primitive_type: ti.i32  # TRIANGLES, SPHERES or PLANE
    instance_index: ti.i32  # the instance index, or -1 for a floor
    label: ti.i32
    material: ti.i32  # the index in the material table
    first_primitive: ti.i32  # small shapes that were built together share one numbering
    # The address of each attribute array of the shape, or 0:
    faces: ti.i32
    normals: ti.i32
    colors: ti.i32
    primitive_colors: ti.i32
    uv: ti.i32
    extra_uvs: ti.i32
    tangents: ti.i32
    opacity: ti.i32
    handedness: ti.f32  # -1 if the transform is a reflection, else 1
    center_magnitude: ti.f32  # the largest absolute world coordinate of the local origin


class TraversalRoot(Record):
    """The start of a traversal: the TLAS, and the planes, which have no bounds."""

    tlas_ref: ti.i32  # 0 if there is no bounded instance
    plane_address: ti.i32  # of consecutive instance records
    plane_count: ti.i32
    entry_point_address: ti.i32  # of consecutive `EntryPoint` records, in the format BVH8
    entry_point_count: ti.i32


@ti.func
def load_vertex(heap: Static, primitive_address: ti.i32, vertex_index: Static) -> Vec3:
    """Return vertex 0, 1 or 2 of a triangle in local space. Vertex 0 of a sphere is its center."""
    if ti.static(heap.is_bvh4):
        return ti.Vector([as_float(word) for word in load_words(heap, primitive_address, 3, 3 * vertex_index)])
    return load_vector(heap, primitive_address + 3 * LEAF_WIDTH * vertex_index, 3, LEAF_WIDTH)


@ti.func
def load_sphere_radius(heap: Static, primitive_address: ti.i32) -> ti.f32:
    return load_float(heap, primitive_address + ti.static(BVH4_SPHERE_RADIUS if heap.is_bvh4 else SPHERE_RADII))


@ti.func
def get_primitive_index(heap: Static, instance_address: ti.i32, primitive_address: ti.i32) -> ti.i32:
    """Return a hit's index in the faces or points of its shape: 0 for a plane, and -1 if `instance_address` is 0."""
    instance = InstanceRecord.get_view(heap, instance_address)
    offsets = ti.static((BVH4_TRIANGLE_ID, BVH4_SPHERE_ID) if heap.is_bvh4 else (TRIANGLE_IDS, SPHERE_IDS))
    word = heap[primitive_address + ti.select(instance.primitive_type == TRIANGLES, *offsets)]
    index = (word & 0x7FFFFFFF) - instance.first_primitive
    return ti.select(instance_address == 0, -1, ti.select(instance.primitive_type == PLANE, 0, index))
