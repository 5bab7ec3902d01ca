"""The GPU's BVH format, in 32-bit words. Each item starts at an even address, so it is read with 64-bit loads.

    node, 16 words                   triangle, 10 words     sphere, 6 words
    0   grid origin x y z            0  a.x a.y a.z         0  center x y z
    3   grid step x y z              3  b.x b.y b.z         3  radius
    6   lower x, y, z: 4 bytes each  6  c.x c.y c.z         4  primitive word
    9   upper x, y, z: 4 bytes each  9  primitive word
    12  child references [4]

Byte k of a bounds word belongs to child k. A byte q stands for the coordinate origin + (GRID_BIAS + q) * step.
A reference is (address << 2) | type. An unused child has inverted bounds and EMPTY_LEAF.
The primitives of a leaf are consecutive. A primitive word is the primitive's index, plus HAS_NEXT except in the last.
"""

from tairt.device.records import as_float
from tairt.device.runtime import ti
from tairt.device.types import Static, Vec3
from tairt.geometry.bvh.layout import SPHERES, TRIANGLES

# The types of references, after TRIANGLES, SPHERES and INSTANCE.
BLAS_NODE = 4
TLAS_NODE = 5
TYPE_MASK = 7

WIDTH = 4
NODE_WORDS = 16
GRID_ORIGIN = 0
GRID_STEP = 3
LOWER_BOUNDS = 6
UPPER_BOUNDS = 9
CHILD_REFS = 12
PRIMITIVE_WORDS = {TRIANGLES: 10, SPHERES: 6}
HAS_NEXT = -(1 << 31)
EMPTY_LEAF = TRIANGLES  # the zeros at address 0, which are one degenerate triangle

MAX_DEPTH = 26  # nodes on a path from the root of a BLAS or the TLAS; a balanced tree of 2^26 primitives fits
STACK_SIZE = 2 * MAX_DEPTH * (WIDTH - 1) + 2

GRID_BIAS = 32768
_GRID_BIAS_BITS = 0x47000000


@ti.func
def make_reference(address: ti.i32, reference_type: ti.i32) -> ti.i32:
    return (address << 2) | reference_type


@ti.func
def get_address(reference: ti.i32) -> ti.i32:
    return ti.bit_shr(reference, 3) * 2


@ti.func
def decode_biased_bytes(bounds_words: Static, child_index: Static, byte_mask: ti.i32) -> Vec3:
    """Return GRID_BIAS + byte `child_index` of three words, by moving each into a float's mantissa.

    byte_mask: 0xFF00, as a run-time value. Then masking and setting the exponent are one instruction.
    """
    shifted = bounds_words << 8 if ti.static(child_index == 0) else bounds_words >> ti.static(8 * child_index - 8)
    return ti.Vector([as_float((word & byte_mask) | _GRID_BIAS_BITS) for word in shifted])


@ti.func
def decode_bytes(bounds_words: Static, child_index: Static) -> Vec3:
    """Return byte `child_index` of three words, by conversion."""
    return ti.cast(ti.cast(bounds_words >> (8 * child_index), ti.u8), ti.f32)
