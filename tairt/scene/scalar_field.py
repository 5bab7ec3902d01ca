"""The values behind the colors of a color-mapped shape."""

import attrs
from attrs import field

from tairt.core.arrays import make_read_only
from tairt.core.types import Array
from tairt.scene.base import SceneValue


@attrs.frozen(eq=False, slots=False)
class ScalarField(SceneValue):
    """A value for each vertex, point or face of a shape, and the mapping that gave the shape its colors.

    values: float64 (N,), which may be NaN or infinite. name: that of the file's property, or "".
    range: the values at the ends of `colormap`. is_range_fixed: the user gave `range`.
    """

    values: Array = field(converter=make_read_only, repr=False)
    is_per_face: bool
    name: str
    colormap: str
    range: tuple[float, float]
    is_range_fixed: bool
