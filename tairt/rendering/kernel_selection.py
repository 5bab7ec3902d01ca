"""The choice of the kernel variant that renders a scene."""

import numpy as np

from tairt.core.transforms import transform_aabbs
from tairt.core.types import Array
from tairt.rendering.device_scene import DeviceLights, DeviceScene
from tairt.rendering.integrators import path, radiance_estimator, shadow_catcher, whitted
from tairt.rendering.integrators.layers import MAX_CLEAR_ROUGHNESS
from tairt.scene.camera import Camera
from tairt.scene.instance_table import InstanceTable
from tairt.scene.lights import DirectionalLight, PointLight, SpotLight
from tairt.scene.settings import Settings
from tairt.scene.shapes import Plane
from tairt.scene.snapshot import SceneSnapshot
from tairt.shading.variant import KernelVariant

MAX_COMPARED_BODY_COUNT = 1000  # more bodies of solid glass are assumed to overlap
CONTACT_TOLERANCE = 1e-4  # of a body's size


def _has_overlapping_media(instances: InstanceTable, is_solid: Array) -> bool:
    """Return whether the AABBs of two instances with different materials of solid glass overlap.

    is_solid: (M,) bool, of each material.
    """
    instance_indices = np.flatnonzero(is_solid[instances.material_indices])
    media = instances.material_indices[instance_indices]
    if len(np.unique(media)) < 2:
        return False
    shapes = [instances.shapes[index] for index in instances.shape_indices[instance_indices]]
    if len(shapes) > MAX_COMPARED_BODY_COUNT or any(isinstance(shape, Plane) for shape in shapes):
        return True
    local_bounds = np.array([shape.bounds for shape in shapes])
    lower, upper = transform_aabbs(instances.world_from_shape[instance_indices], local_bounds).swapaxes(0, 1)
    upper = upper + CONTACT_TOLERANCE * (upper - lower).max(axis=1, keepdims=True)
    overlaps = (lower[:, None] <= upper).all(axis=2)
    return bool((overlaps & overlaps.T & (media[:, None] != media)).any())


def select_variant(
    snapshot: SceneSnapshot, scene: DeviceScene, lights: DeviceLights, settings: Settings, camera: Camera
) -> KernelVariant:
    """Return the variant with only the features that `snapshot`, whose device copy is `scene` and `lights`, uses."""
    is_path_traced = settings.integrator == "path"
    variant = scene.create_variant(scene.features)._replace(
        integrator=path if is_path_traced else whitted,
        estimator=shadow_catcher if lights.has_shadow_catcher else radiance_estimator,
        has_environment=lights.environment_map is not None,
        has_mesh_lights=lights.mesh_lights is not None and lights.mesh_lights.intensity > 0,
        has_portals=is_path_traced and lights.sampler.has_portals,
        has_denoiser_features=settings.denoise,
        has_nonlinear_camera=not camera.is_linear,
    )
    records = scene.materials.records
    is_glass = records["transmission"] > 0
    if not (settings.see_through_glass and is_glass.any()):
        return variant

    is_thin = records["thin"] != 0
    is_clear = is_glass
    has_straight_light = True  # a light whose shadow rays pass through solid glass
    if is_path_traced:
        is_clear = is_glass & (
            (records["roughness"] <= MAX_CLEAR_ROUGHNESS) | (records["metallic_roughness_texture"] != 0)
        )
        has_straight_light = any(
            isinstance(light, PointLight | SpotLight | DirectionalLight) for light in snapshot.lights
        )
    return variant._replace(
        has_panes=bool((is_clear & is_thin).any()),
        has_glass_shadows=has_straight_light and bool((is_clear & ~is_thin).any()),
        has_nested_media=_has_overlapping_media(snapshot.instances, is_glass & ~is_thin),
    )
