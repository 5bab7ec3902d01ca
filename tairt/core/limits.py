"""The size limits on input. docs/limits.md documents them."""

from tairt.core.errors import LimitError

MAX_PRIMITIVE_COUNT = 40_000_000  # Triangles or points in one shape.
MAX_VERTEX_COUNT = 3 * MAX_PRIMITIVE_COUNT
MAX_INSTANCE_COUNT = 10_000_000
MAX_PIXEL_COUNT = 16384 * 16384
MAX_DENOISED_PIXEL_COUNT = 100_000_000  # The denoiser's feature buffers use 31-bit indices.
MAX_TEXTURE_SIZE = 16384
MAX_SAMPLE_COUNT = 1 << 20
MAX_BOUNCE_COUNT = 64
MAX_FRAME_COUNT = 1_000_000
MAX_NESTING_DEPTH = 32
MAX_FILE_BYTES = 8 << 30
MAX_DEVICE_BYTES = 4 << 30  # A device address is a 30-bit index of 4-byte words.


def check_limit(count: int, limit: int, unit: str) -> None:
    """Raise `Error` if `count` exceeds `limit`. `unit` is the plural noun for the message, such as "triangles"."""
    if count > limit:
        raise LimitError(f"{count:,} {unit} exceeds the limit of {limit:,}")
