"""Reads scenes in the format of METU's CENG 477 and 795 courses. docs/scene-files.md describes the conversion."""

import functools
import math
from pathlib import Path, PureWindowsPath

import attrs
import numpy as np

from tairt.core import limits, validation
from tairt.core.errors import Error, error_context
from tairt.core.types import Array
from tairt.io.input_files import get_suffix, read_bytes
from tairt.io.references import register_referenced_file
from tairt.io.scenes.ceng_objects import add_objects
from tairt.io.scenes.ceng_parser import Node, parse_scene
from tairt.io.scenes.ceng_schema import check_supported, make_unsupported_error
from tairt.scene.camera import Camera, to_image_size
from tairt.scene.lights import AmbientLight, AreaLight, DirectionalLight, Light, PointLight, SpotLight
from tairt.scene.materials import Phong
from tairt.scene.scene import Scene
from tairt.scene.settings import Settings

WHITE_LEVEL = 255
LIGHT_SCALE = math.pi / WHITE_LEVEL  # The format's BRDFs omit the factor 1 / pi.


def read_ceng(path: Path) -> Scene:
    """Read a CENG scene from an XML or JSON file."""
    with error_context(path):
        root = parse_scene(read_bytes(path), get_suffix(path))
        _register_texture_images(root, path.parent)
        check_supported(root)
        scene = Scene(settings=_parse_settings(root))
        _add_cameras(scene, root, default_name=path.stem)
        for node in root.find_section_entries("Lights"):
            with error_context(node):
                scene.add(_parse_light(node))
        has_typed_materials = any(node["type"] for node in root.find_section_entries("Materials"))
        parse_material = functools.partial(_parse_material, has_typed_materials=has_typed_materials)
        add_objects(scene, root, path.parent, parse_material)
        return scene


def _register_texture_images(root: Node, directory: Path) -> None:
    """Register the images under `Textures` as inputs. tairt does not read them."""
    for node in root.find_section_entries("Textures"):
        # The new dialect has Images/Image, and the old one Texture/ImageName.
        for image in node.find_children("Image") + node.find_children("ImageName"):
            register_referenced_file(directory, image.text)


def _narrow_to_integer(value: float) -> float | int:
    """Convert an integral `value` to `int`. Any other value is left for an integer validator to reject."""
    return int(value) if value.is_integer() else value


def _parse_settings(root: Node) -> Settings:
    recursion_depth = _narrow_to_integer(root.parse_scalar("MaxRecursionDepth", 0))
    with error_context("MaxRecursionDepth"):
        max_bounces = validation.to_integer(recursion_depth, 0, limits.MAX_BOUNCE_COUNT - 1) + 1
    return Settings(
        max_bounces=max_bounces,
        background=root.parse_vector("BackgroundColor", default=0) / WHITE_LEVEL,
        curve="linear",
        pixel_filter="box",
        see_through_glass=False,
        two_sided=False,
        ray_offset=root.parse_scalar("ShadowRayEpsilon", 0.001),
    )


def _add_cameras(scene: Scene, root: Node, default_name: str) -> None:
    """Add the cameras. The first one sets the scene's sample count, which the others override if theirs differs."""
    for node in root.find_children("Camera") + root.find_section_entries("Cameras"):
        with error_context(node):
            camera = _parse_camera(node)
        if not scene.cameras:
            scene.settings.samples = camera.samples
        if camera.samples == scene.settings.samples:
            camera = attrs.evolve(camera, samples=None)
        name = PureWindowsPath(node.get_child_text("ImageName")).stem or default_name
        scene.cameras[f"{name}_{len(scene.cameras) + 1}" if name in scene.cameras else name] = camera
    if not scene.cameras:
        raise Error("the scene has no Camera")


def _parse_camera(node: Node) -> Camera:
    eye = node.parse_vector("Position")
    if node.find_child("GazePoint") and not node.find_child("Gaze"):
        view_direction = node.parse_vector("GazePoint") - eye
    else:
        view_direction = node.parse_vector("Gaze")
    resolution = node.parse_vector("ImageResolution", 2).tolist()
    with error_context("ImageResolution"):
        size = to_image_size([_narrow_to_integer(value) for value in resolution])
    has_near_plane = node.find_child("NearPlane") or not node.find_child("FovY")
    fov = 40 if has_near_plane else node.parse_scalar("FovY")  # A near plane replaces the intrinsics below.

    # Orienting the camera at the origin avoids the rounding error of `eye + view_direction`.
    camera_at_origin = Camera.look_at((0, 0, 0), view_direction, node.parse_vector("Up"), fov, size)
    world_from_camera = camera_at_origin.world_from_camera.copy()
    world_from_camera[:3, 3] = eye
    intrinsics = _parse_near_plane(node, size) if has_near_plane else camera_at_origin.K.copy()
    if node["handedness"].lower() == "left":
        intrinsics[0, 0] *= -1
    aperture = node.parse_scalar("ApertureSize", 0)
    focus = node.parse_scalar("FocusDistance") if aperture else 1
    samples = _narrow_to_integer(node.parse_scalar("NumSamples", 1))
    return Camera(world_from_camera, intrinsics, size, aperture=aperture, focus=focus, samples=samples)


def _parse_near_plane(node: Node, size: tuple[int, int]) -> Array:
    """Convert a camera's NearPlane and NearDistance to an intrinsic matrix (3, 3)."""
    distance = node.parse_scalar("NearDistance", 1)
    left, right, bottom, top = node.parse_vector("NearPlane", 4).tolist()
    if left == right or bottom == top or distance <= 0:
        raise Error(f"NearPlane {(left, right, bottom, top)} at NearDistance {distance:g} is an empty frustum")
    x_scale = size[0] / (right - left)
    y_scale = size[1] / (top - bottom)
    return np.array(
        [[distance * x_scale, 0, -left * x_scale - 0.5], [0, distance * y_scale, top * y_scale - 0.5], [0, 0, 1]]
    )


def _parse_light(node: Node) -> Light:
    def parse_emission(tag: str) -> Array:
        return node.parse_vector(tag) * LIGHT_SCALE

    match node.tag.lower():
        case "ambientlight":
            return AmbientLight(node.parse_text(3) / WHITE_LEVEL)
        case "directionallight":
            return DirectionalLight(node.parse_vector("Direction"), parse_emission("Radiance"))
        case "spotlight":
            return SpotLight(
                node.parse_vector("Position"),
                node.parse_vector("Direction"),
                parse_emission("Intensity"),
                node.parse_scalar("CoverageAngle"),
                node.parse_scalar("FalloffAngle"),
            )
        case "arealight":
            uses_intensity = node.find_child("Intensity") and not node.find_child("Radiance")
            radiance = parse_emission("Intensity" if uses_intensity else "Radiance")
            position = node.parse_vector("Position")
            return AreaLight(position, node.parse_vector("Normal"), node.parse_scalar("Size"), radiance)
    return PointLight(node.parse_vector("Position"), parse_emission("Intensity"))


def _parse_material(node: Node, has_typed_materials: bool) -> Phong:
    """Convert a material. In the new dialect, `has_typed_materials`, MirrorReflectance requires a `type`."""
    if node["BRDF"]:
        raise make_unsupported_error("BRDF")
    gamma = 2.2 if node["degamma"].lower() == "true" else 1

    def parse_reflectance(tag: str) -> Array:
        return validation.to_color(node.parse_vector(tag, default=0)) ** gamma

    material = Phong(
        ambient=parse_reflectance("AmbientReflectance"),
        diffuse=parse_reflectance("DiffuseReflectance"),
        specular=parse_reflectance("SpecularReflectance"),
        exponent=node.parse_scalar("PhongExponent", 1),
        roughness=node.parse_scalar("Roughness", 0),
        conserve_energy=False,  # the format adds its terms without a limit
    )
    transparency = node.parse_vector("Transparency", default=0)
    with error_context("type"):
        material_type = (
            validation.to_choice(node["type"], "mirror", "conductor", "dielectric") if node["type"] else None
        )
    if material_type == "dielectric":
        material.glass = True
        material.absorption = node.parse_vector("AbsorptionCoefficient", default=0)
    elif material_type is None and transparency.any():
        material.glass = True
        material.schlick = True
        material.absorption = np.abs(np.log(np.clip(transparency, 1e-30, 1)))
    if material_type in ("mirror", "conductor") or (material_type is None and not has_typed_materials):
        material.mirror = node.parse_vector("MirrorReflectance", default=0)
    if material_type == "conductor":
        material.extinction = node.parse_scalar("AbsorptionIndex", 0)
    if material.glass or material_type == "conductor":
        material.ior = node.parse_scalar("RefractionIndex", 1)
    return material
