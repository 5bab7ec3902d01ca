"""The CPU's BVH format, in 32-bit words. A reference is an address with the type of its target in the low 3 bits.

    node, 64 words           triangle leaf, 40 words    sphere leaf, 24 words
    0   lower x [8]          0   a.x a.y a.z [4 each]   0   x y z radius [4 each]
    8   upper x [8]          12  b.x b.y b.z            16  primitive index [4]
    16  lower y, upper y     24  c.x c.y c.z
    32  lower z, upper z     36  primitive index [4]
    48  child references [8]

An unused child has the reference 0 and inverted bounds. An unused lane of a leaf has the primitive index -1 and NaN
coordinates, which fail every test. A primitive's address is that of its leaf plus its lane.
"""

from tairt.device.runtime import ti
from tairt.device.types import Int3, Static

TYPE_MASK = 7
# These clear the type. They also tell LLVM that adding an offset cannot overflow, so it loads whole rows.
NODE_MASK = (1 << 30) - 64
ADDRESS_MASK = (1 << 30) - 8

WIDTH = 8
NODE_WORDS = 64
CHILD_REFS = 48
LEAF_WIDTH = 4
TRIANGLE_LEAF_WORDS = 40
TRIANGLE_IDS = 36
SPHERE_LEAF_WORDS = 24
SPHERE_RADII = 12
SPHERE_IDS = 16

MAX_BINARY_DEPTH = 40  # an 8-wide node replaces at least two levels of the binary tree
MAX_LEVEL_COUNT = 2 * (MAX_BINARY_DEPTH // 2) + 2  # of the TLAS and a BLAS together, and the bottom of a stack


@ti.func
def get_bound_rows(is_upper: Static) -> Int3:
    """Return for each axis the offset in a node of the upper bounds where `is_upper`, else of the lower bounds."""
    return ti.select(is_upper, ti.Vector([8, 24, 40]), ti.Vector([0, 16, 32]))
