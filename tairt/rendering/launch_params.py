"""The run-time parameters of the rendering kernels. `KernelVariant` has the compile-time ones."""

import numpy as np

from tairt.core.types import Array
from tairt.device.buffers import Buffer
from tairt.device.runtime import ti
from tairt.device.types import Vec3, Vec4
from tairt.geometry.bvh.layout import TraversalRoot
from tairt.rendering.device_scene import DeviceScene
from tairt.rendering.lenses import CameraParams, pack_camera
from tairt.scene.camera import Camera
from tairt.shading.lights.envmap import EnvironmentParams
from tairt.shading.lights.light_sampler import LightParams
from tairt.shading.lights.mesh_lights import MeshLightParams


class LaunchParams(TraversalRoot, CameraParams, LightParams, EnvironmentParams, MeshLightParams):
    material_address: ti.i32  # the address of the first `MaterialRecord`
    background_radiance: Vec3
    shows_environment: ti.i32  # to camera rays
    glass_shows_background: ti.i32  # instead of the environment
    assumed_background_radiance: Vec3  # `background_radiance`, or white behind a transparent image
    max_bounce_count: ti.i32
    has_emission: ti.i32  # the environment or a surface emits light, which a ray from the last vertex can reach
    seed: ti.i32
    is_jittered: ti.i32  # 0 puts every sample at the center of its pixel, lens and light
    is_two_sided: ti.i32
    ray_offset: ti.f32
    catcher_border_widths: Vec4
    catcher_environment_luminance: ti.f32  # of a white shadow catcher under the unoccluded environment


def pack_launch_params(scene: DeviceScene, camera: Camera, includes_catchers: bool, *parts: Array) -> Array:
    """Return the `LaunchParams` (1,) of `scene` and `camera`. `parts` are records (1,) of its other base classes."""
    params = LaunchParams.pack(
        **scene.tlas.get_traversal_root(includes_floors=includes_catchers),
        material_address=scene.materials.block.address,
    )
    for part in (pack_camera(camera, scene.tlas.origin), *parts):
        for name in part.dtype.fields or ():
            params[name] = part[name]
    return params


def upload_launch_params(scene: DeviceScene, params: Array) -> Buffer:
    return scene.tlas.heap.runtime.memory.upload_array(params.view(np.int32))
