"""Gives the color-mapped models of a studio one color scale, and a color bar that shows it."""

import copy
import functools
from collections.abc import Sequence

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tairt.core import colormaps
from tairt.core.errors import Error, error_context
from tairt.scene.animation.animated_model import PosedModel
from tairt.scene.colorbar import EXTEND_MODES, Colorbar, ColorbarOption
from tairt.scene.instance import Instance, Model, Part, Shape
from tairt.scene.materials import AnyMaterial, Material
from tairt.scene.mesh import Mesh
from tairt.scene.scalar_field import ScalarField
from tairt.scene.scalars import compute_value_range, list_scalar_fields, remap_model
from tairt.scene.textures import MAX_UV_SET_COUNT, Texture
from tairt.studio.instances import get_model

SCALE_CONFLICT_MESSAGE = "colormap and range cannot be combined with a Colorbar, which has its own"
# Within a triangle that spans more than this fraction of a colormap, interpolated colors visibly leave the colormap.
MAX_FACE_SPAN = 0.15
MAX_TEXTURE_COORDINATE = 1e3  # Bounds infinite values, and is the v of NaN, which makes its triangles gray.


def summarize_field(field: ScalarField) -> ScalarField:
    """Reduce `field` to the few values that determine its color bar: the finite extremes, infinities and NaN."""
    is_finite = np.isfinite(field.values)
    extremes = colormaps.compute_finite_range(field.values) if is_finite.any() else ()
    return attrs.evolve(field, values=np.append(extremes, np.unique(field.values[~is_finite])))


def create_colorbar(
    fields: Sequence[ScalarField], colorbar: ColorbarOption, colormap: str | None, value_range: ArrayLike | None
) -> Colorbar:
    """Create the common scale of `fields`. A `Colorbar` is returned unchanged, and a string becomes the label."""
    if isinstance(colorbar, Colorbar):
        if colormap is not None or value_range is not None:
            raise Error(SCALE_CONFLICT_MESSAGE)
        return colorbar
    if not isinstance(colorbar, bool | np.bool_ | str | None):
        raise Error(f"colorbar: expected true, false, a label or a Colorbar, got {type(colorbar).__name__}")
    if not fields:
        raise Error("colorbar, colormap and range need color_by")
    if value_range is None:
        fixed_ranges = [field.range for field in fields if field.is_range_fixed]
        if len(set(fixed_ranges)) > 1:
            raise Error("the models have different ranges of color_by; pass one range")
        value_range = fixed_ranges[0] if fixed_ranges else compute_value_range(field.values for field in fields)
    with error_context("range"):
        start, end = colormaps.to_value_range(value_range)
    fractions = [(field.values - start) / (end - start) for field in fields]
    exceeds_start = any((array < 0).any() for array in fractions)
    exceeds_end = any((array > 1).any() for array in fractions)
    names = dict.fromkeys(field.name for field in fields)
    return Colorbar(
        (start, end),
        colormap or fields[0].colormap,
        colorbar if isinstance(colorbar, str) else ", ".join(filter(None, names)),
        extend=EXTEND_MODES[exceeds_start + 2 * exceeds_end],
        shows_nan=any(np.isnan(array).any() for array in fractions),
    )


def is_colorbar_requested(colorbar: ColorbarOption) -> bool:
    return isinstance(colorbar, str) or bool(colorbar)


def create_matte_material() -> Material:
    """Create the default material of scalars. A stronger reflection would desaturate the dark colors of a colormap."""
    return Material(color=1, roughness=0.45, specular=0.3)


def unify_color_scales(
    instances: Sequence[Instance], colorbar: ColorbarOption, colormap: str | None, value_range: ArrayLike | None
) -> Colorbar:
    """Map the scalars of all `instances` with one scale, and return it."""
    fields = [field for instance in instances for field in list_scalar_fields(get_model(instance))]
    scale = create_colorbar(fields, colorbar, colormap, value_range)
    matte_material = create_matte_material()
    for instance in instances:
        instance.shape = remap_model(get_model(instance), scale.colormap, scale.range).with_materials(
            lambda shape, material: material or (matte_material if getattr(shape, "scalars", None) else None)
        )
    return scale


@functools.cache
def _create_colormap_texture(colormap: str, uv_set: int) -> Texture:
    """Create a texture with `colormap` along u. Its upper row has the color of NaN."""
    fractions = (np.arange(colormaps.STEP_COUNT) + 0.5) / colormaps.STEP_COUNT
    image = colormaps.colormap([fractions * np.nan, fractions], colormap, (0, 1))
    return Texture(image, "clamp", "nearest", uv_set=uv_set)


def _convert_to_texture_coordinates(shape: Shape) -> Mesh | None:
    """Return a mesh with its vertex values as the last UV set instead of as colors, if it has large color steps."""
    if not isinstance(shape, Mesh) or not shape.scalars or shape.scalars.is_per_face:
        return None
    start, end = shape.scalars.range
    fractions = ((shape.scalars.values - start) / (end - start)).clip(-MAX_TEXTURE_COORDINATE, MAX_TEXTURE_COORDINATE)
    first, second, third = (fractions.clip(0, 1).astype(np.float32)[indices] for indices in shape.faces.T)
    spans = np.maximum(np.maximum(first, second), third) - np.minimum(np.minimum(first, second), third)
    if (spans <= MAX_FACE_SPAN).all() or len(shape.extra_uvs) == MAX_UV_SET_COUNT - 1:
        return None
    uv = np.column_stack([np.nan_to_num(fractions), np.isnan(fractions) * MAX_TEXTURE_COORDINATE]).astype(np.float32)
    uv.flags.writeable = False
    return shape._copy_with({"colors": None, "extra_uvs": (*shape.extra_uvs, uv)})


def interpolate_scalars(model: Model) -> Model:
    """Make the coarse meshes of `model`, which has materials, interpolate their values instead of their colors."""
    if isinstance(model, PosedModel) or not list_scalar_fields(model):
        return model
    convert_shape = functools.cache(_convert_to_texture_coordinates)

    @functools.cache
    def add_texture(material: AnyMaterial, texture: Texture) -> AnyMaterial:
        textured_material = copy.copy(material)
        textured_material.texture = texture
        return textured_material

    def convert_part(part: Part) -> Part:
        if part.material is None or part.material.texture or not (mesh := convert_shape(part.shape)):
            return part
        assert mesh.scalars
        texture = _create_colormap_texture(mesh.scalars.colormap, len(mesh.extra_uvs))
        return attrs.evolve(part, shape=mesh, material=add_texture(part.material, texture))

    return Model(tuple(map(convert_part, model.parts)))
