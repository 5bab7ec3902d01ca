"""The numeric codes of the glTF 2.0 specification."""

from enum import IntEnum


class PrimitiveMode(IntEnum):
    """The supported values of `primitive.mode`. The values 1 to 3 are lines."""

    POINTS = 0
    TRIANGLES = 4
    TRIANGLE_STRIP = 5
    TRIANGLE_FAN = 6


class ComponentType(IntEnum):
    UNSIGNED_INT = 5125
    FLOAT = 5126


class BufferTarget(IntEnum):
    VERTEX_ATTRIBUTES = 34962
    INDICES = 34963


NEAREST_FILTER = 9728
WRAP_CODES = {"repeat": 10497, "clamp": 33071, "mirror": 33648}
