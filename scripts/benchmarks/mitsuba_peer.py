"""Mitsuba 3 in a vectorized variant, with scenes converted from tairt's. `mi` is the module of `load_mitsuba`."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

import tairt
from benchmarks.inputs import get_camera
from tairt.core.types import Array
from tairt.io.images import load_pixels


@functools.cache
def load_mitsuba(arch: str) -> Any:
    """Return the module with the variant for `arch`, or None if Mitsuba or its back end is missing."""
    try:
        import mitsuba

        mitsuba.set_variant("cuda_ad_rgb" if arch == "cuda" else "llvm_ad_rgb")
    except (ImportError, RuntimeError):
        return None
    return mitsuba


def _convert_material(material: tairt.Material) -> dict[str, Any]:
    """Return the BSDF for Lambert, white metal or smooth glass, the materials on which both renderers agree."""
    if material.transmission:
        return {"type": "dielectric", "int_ior": material.ior, "ext_ior": 1.0}
    bsdf: dict[str, Any]
    if material.metallic:
        bsdf = {"type": "roughconductor", "material": "none", "distribution": "ggx", "alpha": material.roughness**2}
    else:
        bsdf = {"type": "diffuse", "reflectance": {"type": "rgb", "value": material.color.tolist()}}
    return {"type": "twosided", "bsdf": bsdf}


def _convert_instance(mi: Any, instance: Any) -> Any:
    shape = instance.shape
    material = instance.material or tairt.Material()
    children = {"bsdf": mi.load_dict(_convert_material(material))}
    if material.emission.any():
        radiance = {"type": "rgb", "value": material.emission.tolist()}
        children["emitter"] = mi.load_dict({"type": "area", "radiance": radiance})
    if isinstance(shape, tairt.Sphere):
        return {"type": "sphere", "center": shape.center.tolist(), "radius": shape.radius, **children}
    vertices = shape.vertices @ instance.transform[:3, :3].T + instance.transform[:3, 3]
    return create_mesh(mi, vertices.astype(np.float32), shape.faces.astype(np.uint32), children)


def _resample_to_poles(image: Array) -> Array:
    """Resample a lat-long image for Mitsuba, whose first and last rows lie on the poles instead of half a row away."""
    padded = np.concatenate([image[:1], image.repeat(2, axis=0), image[-1:]])
    return (padded[:-1] + padded[1:]) / 2


def create_mesh(mi: Any, vertices: Array, indices: Array, children: dict[str, Any] | None = None) -> Any:
    """Return a mesh of float32 `vertices` (V, 3) and uint32 `indices` (F, 3). `children` are its BSDF and emitter."""
    properties = mi.Properties()
    for name, child in (children or {}).items():
        properties[name] = child
    mesh = mi.Mesh("mesh", len(vertices), len(indices), props=properties)
    buffers = mi.traverse(mesh)
    buffers["vertex_positions"] = vertices.ravel()
    buffers["faces"] = indices.ravel()
    buffers.update()
    return mesh


def compute_camera_rays(camera: tairt.Camera) -> tuple[Array, Array]:
    """Return the origins and the directions through the pixel centers, each float32 (3, N). Their t is the depth."""
    directions = (camera.unproject(np.ones(camera.size[::-1])) - camera.eye).reshape(-1, 3).astype(np.float32)
    return np.tile(camera.eye.astype(np.float32), (len(directions), 1)).T, directions.T


def upload_rays(mi: Any, origins: Array, directions: Array) -> Any:
    """Copy float32 `origins` and `directions` (3, N) into Mitsuba's memory."""
    import drjit

    rays = mi.Ray3f(mi.Point3f(np.ascontiguousarray(origins)), mi.Vector3f(np.ascontiguousarray(directions)))
    drjit.eval(rays.o, rays.d)
    return rays


def intersect_to_host(scene: Any, rays: Any, is_coherent: bool) -> Array:
    """Download t and the primitive, and for incoherent rays the barycentric coordinates too. Return t."""
    import drjit

    hits = scene.ray_intersect_preliminary(rays, coherent=is_coherent)
    results = [hits.t, hits.prim_index, *(() if is_coherent else hits.prim_uv)]
    drjit.eval(results)
    arrays = [result.numpy() for result in results]
    return arrays[0]


class MitsubaScene:
    """Mitsuba's copy of a tairt scene.

    resample_environment: gives both renderers the same radiance. It enlarges the map, so it is not for timing.
    """

    def __init__(self, scene: tairt.Scene, arch: str, resample_environment: bool = False) -> None:
        mi = load_mitsuba(arch)
        description: dict[str, Any] = {"type": "scene"}
        for index, instance in enumerate(scene.instances):
            description[f"shape{index}"] = _convert_instance(mi, instance)
        if scene.environment:
            pixels = load_pixels(scene.environment.source)[..., :3]
            description["environment"] = {
                "type": "envmap",
                "bitmap": mi.Bitmap(_resample_to_poles(pixels) if resample_environment else pixels.copy()),
                "to_world": mi.ScalarTransform4f().rotate([0, 1, 0], 180 + scene.environment.rotation),
                "scale": scene.environment.intensity,
            }
        self._mi = mi
        self._scene = mi.load_dict(description)
        self._tairt_scene = scene

    def create_render_call(self, sampler: str, sample_count: int) -> Callable[[int], Array]:
        """Return a function from a seed to a path-traced image (H, W, 3)."""
        mi = self._mi
        camera = get_camera(self._tairt_scene)
        width, height = camera.size
        sensor = mi.load_dict({
            "type": "perspective",
            "fov_axis": "y",
            "fov": math.degrees(2 * math.atan(height / 2 / camera.K[1, 1])),
            "to_world": mi.ScalarTransform4f(camera.world_from_camera @ np.diag([-1.0, -1, 1, 1])),
            "film": {"type": "hdrfilm", "width": width, "height": height, "rfilter": {"type": "box"}},
            "sampler": {"type": sampler, "sample_count": sample_count},
        })  # fmt: skip
        integrator = mi.load_dict({"type": "path", "max_depth": self._tairt_scene.settings.max_bounces + 1})
        return lambda seed: np.array(mi.render(self._scene, sensor=sensor, integrator=integrator, seed=seed))

    def create_intersect_call(self, origins: Array, directions: Array, is_coherent: bool) -> Callable[[], Any]:
        """Upload rays (3, N), and return a function that computes their t and primitive, and returns t."""
        import drjit

        rays = upload_rays(self._mi, origins, directions)

        def intersect_rays() -> Any:
            hits = self._scene.ray_intersect_preliminary(rays, coherent=is_coherent)
            drjit.eval(hits.t, hits.prim_index)
            drjit.sync_thread()
            return hits.t

        return intersect_rays
