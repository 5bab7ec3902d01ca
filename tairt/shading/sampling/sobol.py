"""Owen-scrambled Sobol points (Burley 2020). A point depends only on the pixel's seed, its index and its dimension."""

from enum import IntEnum
from typing import Any

from tairt.device.runtime import impl, ti
from tairt.device.types import Vec2, macro

DIMENSIONS_PER_BOUNCE = 1 << 20
_BIT_SWAPS = ((1, 0x55555555), (2, 0x33333333), (4, 0x0F0F0F0F), (8, 0x00FF00FF), (16, 0xFFFF))  # shift and mask


class Dimension(IntEnum):
    """The uses of random numbers. Each bounce adds DIMENSIONS_PER_BOUNCE, and each light sample of a vertex adds 1."""

    PIXEL = 0
    LENS = 1
    BSDF = 2
    ROULETTE = 3
    LIGHT = 4


# The first samples of these bounces and dimensions are ordered by triangular binary matrices instead of a random
# shuffle, so that two dimensions are also stratified jointly. Each value has the bits above the diagonal, by column.
# They are from a hill-climbing search for the least Walsh-weighted variance over the pairs that multiply in a path's
# throughput: the pixel with every other dimension, and a BSDF sample with those of later bounces.
ORDERED_INDEX_BITS = 8
ORDER_MATRICES = {
    (0, Dimension.PIXEL): 0x0000000,
    (0, Dimension.LENS): 0x6584477,
    (0, Dimension.BSDF): 0x6AB307E,
    (0, Dimension.LIGHT): 0xCE2885D,
    (0, Dimension.LIGHT + 1): 0xCE2885D,
    (1, Dimension.BSDF): 0x91157ED,
    (1, Dimension.LIGHT): 0xD02BC6C,
    (2, Dimension.BSDF): 0x029AAA1,
    (2, Dimension.LIGHT): 0x98B9BA2,
    (3, Dimension.BSDF): 0x78ADABE,
    (3, Dimension.LIGHT): 0x41E7188,
}
_ORDERED_DIMENSIONS = [(bounce * DIMENSIONS_PER_BOUNCE + use, bits) for (bounce, use), bits in ORDER_MATRICES.items()]


@ti.func
def hash_word(word: ti.u32) -> ti.u32:
    """Return Wellons's lowbias32 hash of `word`."""
    word = (word ^ (word >> 16)) * ti.u32(0x7FEB352D)
    word = (word ^ (word >> 15)) * ti.u32(0x846CA68B)
    return word ^ (word >> 16)


@macro
def _reverse_bits(word: Any) -> Any:
    """Reverse the bits of `word`, in a form that LLVM compiles to one instruction where there is one."""
    for shift, mask in _BIT_SWAPS:
        word = impl.expr_init(((word >> shift) & mask) | ((word & mask) << shift))
    return word


@ti.func
def _scramble_fraction(reversed_bits: ti.u32, seed: ti.u32) -> ti.u32:
    """Owen-scramble a bit-reversed fraction with Vegdahl's form of the Laine-Karras hash, and undo the reversal."""
    word = ((reversed_bits ^ (reversed_bits * ti.u32(0x3D20ADEA))) + seed) * ((seed >> 16) | ti.u32(1))
    word ^= word * ti.u32(0x05526C56)
    word ^= word * ti.u32(0x53A22864)
    return _reverse_bits(word)


@ti.func
def _convert_to_fraction(word: ti.u32) -> ti.f32:
    return ti.cast(ti.cast(word >> 8, ti.i32), ti.f32) * 2.0**-24


@ti.func
def _shuffle_index(sample_index: ti.u32, dimension: ti.u32, seed: ti.u32) -> ti.u32:
    """Return the index in the sequence. An aligned block of 2^k <= 256 samples maps to such a block."""
    matrix = -1
    for key in ti.static(_ORDERED_DIMENSIONS):
        matrix = ti.select(dimension == key[0], key[1], matrix)
    ordered_index = sample_index
    for k in ti.static(range(1, ORDERED_INDEX_BITS)):
        column = ti.cast((matrix >> (k * (k - 1) // 2)) & ((1 << k) - 1), ti.u32)
        ordered_index ^= ((sample_index >> k) & 1) * column
    is_ordered = (matrix >= 0) & (sample_index >> ORDERED_INDEX_BITS == 0)
    return ti.select(is_ordered, ordered_index, _scramble_fraction(_reverse_bits(sample_index), seed))


@ti.func
def sample_sobol_2d(pixel_seed: ti.u32, sample_index: ti.u32, dimension: ti.u32) -> Vec2:
    """Return a point in [0, 1)^2 of a shuffled (0, 2)-sequence, which is scrambled anew for each seed and dimension."""
    seed = hash_word(pixel_seed + dimension * ti.u32(0x9E3779B9))
    x_bits = _shuffle_index(sample_index, dimension, seed)
    y_bits = x_bits
    for shift, mask in ti.static(_BIT_SWAPS):
        y_bits ^= (y_bits >> shift) & ti.u32(mask)  # Sobol's second matrix is Pascal's triangle modulo 2
    return Vec2(
        _convert_to_fraction(_scramble_fraction(x_bits, hash_word(seed + 1))),
        _convert_to_fraction(_scramble_fraction(y_bits, hash_word(seed + 2))),
    )


@ti.func
def sample_uniform_2d(pixel_seed: ti.i32, sample_index: ti.i32, dimension: ti.i32) -> Vec2:
    """Return an unstratified point in [0, 1)^2, for decisions that gain little from stratification."""
    word = hash_word(hash_word(pixel_seed + dimension) + sample_index)
    return Vec2(_convert_to_fraction(word), _convert_to_fraction(hash_word(word)))
