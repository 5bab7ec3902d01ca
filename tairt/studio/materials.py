"""Material presets, and their assignment to the parts of a model."""

import copy
import functools
import warnings

from tairt.core import validation
from tairt.core.errors import Notice, error_context
from tairt.io.images import load_pixels
from tairt.scene.instance import Model
from tairt.scene.instance_table import has_colors
from tairt.scene.materials import AnyMaterial, Material, Phong, Unlit
from tairt.scene.mesh import Mesh

MATERIAL_PRESETS: dict[str, AnyMaterial] = {
    "clay": Material(color="#dba786", roughness=0.45),
    "plastic": Material(color="#4189ea", roughness=0.25),
    "metal": Material(color=(1, 0.77, 0.34), metallic=1, roughness=0.28),
    "glass": Material(color=(0.86, 0.95, 0.93), transmission=1, roughness=0),
    "thin-glass": Material(color=(0.86, 0.95, 0.93), transmission=1, roughness=0, thin=True),
    "velvet": Material(color="#5c1230", roughness=0.9, specular=0.2, sheen_color="#ffa9c2", sheen_roughness=0.6),
    "lacquer": Material(color="#a5161b", metallic=0.6, roughness=0.45, clearcoat=1, clearcoat_roughness=0.03),
    "unlit": Unlit(color=0.5),
}
DEFAULT_PRESET = "clay"
UNLIT_PRESET_FIELDS = ("color", "texture", "alpha_cutoff", "opacity", "opacity_texture")


def assign_materials(
    model: Model, material: str | AnyMaterial | None, color: object, opacity: float | None, wireframe: float | None
) -> Model:
    """Give each part of `model` a material: `material`, or else the part's own, or else the default preset.

    `color`, `opacity` and `wireframe`, unless None, are applied to a copy of that material.
    """

    @functools.cache
    def get_material(part_material: AnyMaterial | None, is_colored: bool) -> AnyMaterial:
        selected = material or part_material or DEFAULT_PRESET
        if not isinstance(selected, Material | Phong | Unlit):
            result = _create_preset_material(selected, part_material, is_colored)
        elif color is None and opacity is None and wireframe is None:
            return selected
        else:
            result = copy.copy(selected)
        if color is not None:
            setattr(result, "diffuse" if isinstance(result, Phong) else "color", color)
        if opacity is not None:
            _multiply_opacity(result, opacity)
        if wireframe is not None:
            result.wireframe = wireframe
        return result

    return model.with_materials(lambda shape, part_material: get_material(part_material, has_colors(shape)))


def _multiply_opacity(material: AnyMaterial, factor: float) -> None:
    """Multiply the opacity of `material`. A cutout is blended instead, because its cutoff would undo the factor."""
    with error_context("opacity"):
        factor = validation.to_fraction(factor)
    if material.alpha_cutoff and factor < 1:
        if material.opacity_texture is None and material.texture and load_pixels(material.texture.image).shape[2] == 4:
            material.opacity_texture = material.texture
        material.alpha_cutoff = 0
    material.opacity *= factor


def _create_preset_material(name: str, part_material: AnyMaterial | None, is_colored: bool) -> AnyMaterial:
    """Copy the preset `name`. It shows the shape's colors unchanged, and "unlit" also keeps the part's texture."""
    with error_context("material"):
        name = validation.to_choice(name, *MATERIAL_PRESETS)
    if name == "unlit" and isinstance(part_material, Material | Unlit):
        return Unlit(**{field: getattr(part_material, field) for field in UNLIT_PRESET_FIELDS})
    preset = copy.copy(MATERIAL_PRESETS[name])
    if is_colored and not isinstance(preset, Phong):
        preset.color = 1
    return preset


def has_faces(model: Model) -> bool:
    return any(isinstance(part.shape, Mesh) for part in model.parts)


def has_solid_glass(model: Model) -> bool:
    return any(
        part.material.glass
        if isinstance(part.material, Phong)
        else isinstance(part.material, Material) and part.material.transmission > 0 and not part.material.thin
        for part in model.parts
    )


def warn_about_unused_wireframe(wireframe: float) -> None:
    warnings.warn(f"wireframe={wireframe} has no effect: the model has no faces", Notice, stacklevel=3)
