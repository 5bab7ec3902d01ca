"""Emissive meshes and spheres as lights. A sample selects an instance by its power, and a primitive by its area."""

import math

import numpy as np

from tairt.core.color import compute_luminance
from tairt.core.types import Array
from tairt.device.heap import Heap
from tairt.device.math import build_orthonormal_basis, normalize
from tairt.device.records import Record, load_float, load_vector
from tairt.device.runtime import ti
from tairt.device.types import Static, Vec2, Vec3
from tairt.geometry.bvh.layout import TRIANGLES, InstanceRecord, load_sphere_radius, load_vertex
from tairt.geometry.interaction import interpolate_attribute
from tairt.geometry.local_frames import BoundedShape, LocalFrame
from tairt.geometry.shape_cache import convert_to_local_space
from tairt.geometry.tlas import Tlas, get_bounded_shape
from tairt.scene.instance_table import InstanceTable
from tairt.scene.mesh import Mesh, compute_face_normals
from tairt.scene.shapes import Plane
from tairt.shading.clearcoat import compute_clearcoat_reflectance
from tairt.shading.lights.analytic import LightSample
from tairt.shading.material_record import get_material
from tairt.shading.opacity import evaluate_opacity
from tairt.shading.sampling.distributions import build_cdf, sample_discrete
from tairt.shading.sampling.warps import sample_spherical_cap
from tairt.shading.texture_mapping import create_face_point, look_up_texture

SHADOW_RAY_FRACTION = 1 - 2.0**-12  # of the distance to the sampled point, so that the ray does not hit the light


class MeshLightParams(Record):
    mesh_light_address: ti.i32  # of their CDF, which their `MeshLightRecord`s follow
    mesh_light_count: ti.i32
    mesh_light_pdf_address: ti.i32  # for each instance index, the pdf per local area, and local over world lengths


class MeshLightRecord(Record):
    instance_address: ti.i32
    primitive_count: ti.i32
    cdf_address: ti.i32  # the primitives follow the CDF: 9 floats for a triangle, and 4 for a sphere


class _PrimitiveDistribution:
    """A shape's primitives in local space and in its own order, after their CDF by area."""

    def __init__(self, heap: Heap, shape: BoundedShape, frame: LocalFrame) -> None:
        primitives = convert_to_local_space(shape, frame).coordinates
        if isinstance(shape, Mesh):
            areas = np.linalg.norm(compute_face_normals(primitives.astype(float), shape.faces), axis=1) / 2
            primitives = primitives[shape.faces]
        else:
            areas = 4 * math.pi * primitives[:, 3].astype(float) ** 2
        self.primitive_count = len(primitives)
        self.area = float(areas.sum())
        self.block = heap.store(np.concatenate([build_cdf(areas), primitives.ravel()]))


class MeshLights:
    """The emissive instances of `tlas`, which was built from `instances`, except the shadowless ones.

    emissions: (M, 3), the emitted radiance of each material. previous: its distributions are reused.
    Attributes: `params`, a `MeshLightParams` (1,), and `intensity`, the approximate total luminous intensity.
    """

    def __init__(self, tlas: Tlas, instances: InstanceTable, emissions: Array, previous: "MeshLights | None") -> None:
        heap = tlas.heap
        is_bounded = np.array([not isinstance(shape, Plane) for shape in instances.shapes])
        luminances = compute_luminance(emissions)[instances.material_indices] * is_bounded[instances.shape_indices]
        light_indices = np.flatnonzero(luminances * instances.shadow_flags)
        shape_indices = instances.shape_indices[light_indices]

        self._distributions: dict[tuple[BoundedShape, LocalFrame], _PrimitiveDistribution] = {}
        reusable = previous._distributions if previous else {}
        shape_values = np.zeros((len(instances.shapes), 3))
        for shape_index in np.unique(shape_indices):
            shape = get_bounded_shape(instances.shapes[shape_index])
            key = (shape, tlas.device_shapes[shape].frame)
            if key not in self._distributions:
                self._distributions[key] = reusable.get(key) or _PrimitiveDistribution(heap, *key)
            distribution = self._distributions[key]
            shape_values[shape_index] = distribution.primitive_count, distribution.block.address, distribution.area
        primitive_counts, cdf_addresses, local_areas = shape_values[shape_indices].T

        length_scales = np.cbrt(np.abs(np.linalg.det(tlas.world_from_local[light_indices, :3, :3])))
        powers = luminances[light_indices] * local_areas * length_scales**2
        self.intensity = float(powers.sum() / 4)
        self.params = MeshLightParams.pack()
        if self.intensity > 0:
            cdf = build_cdf(powers)
            pdf_terms = np.zeros((len(luminances), 2), np.float32)
            pdf_terms[light_indices] = np.c_[np.diff(cdf) / np.maximum(local_areas, 1e-30), 1 / length_scales]
            records = MeshLightRecord.pack(
                len(light_indices),
                instance_address=tlas.addresses[light_indices],
                primitive_count=primitive_counts,
                cdf_address=cdf_addresses,
            )
            self._light_block = heap.store(np.concatenate([cdf, records.view(np.float32)]))
            self._pdf_block = heap.store(pdf_terms)
            self.params = MeshLightParams.pack(
                mesh_light_address=self._light_block.address,
                mesh_light_count=len(light_indices),
                mesh_light_pdf_address=self._pdf_block.address,
            )


@ti.func
def _compute_cap_height(to_center: Static, radius: ti.f32) -> ti.f32:
    """Return 1 - cos of a sphere's half angle, or NaN inside it or near it, where only BSDF samples reach it."""
    sin_squared = radius * radius / to_center.norm_sqr()
    return ti.select(sin_squared < 0.998, sin_squared / (1 + ti.sqrt(1 - sin_squared)), ti.math.nan)


@ti.func
def _compute_pdf(
    heap: Static,
    params: Static,
    instance: Static,
    distance: ti.f32,
    to_light: Vec3,
    normal: Vec3,
    to_center: Vec3,
    radius: ti.f32,
) -> ti.f32:
    """Return the pdf per world-space solid angle of a point on a triangle with the unit `normal`, or on a sphere.

    distance: in world space. The vectors are in the instance's local space, from the shading point.
    """
    area_pdf, local_scale = load_vector(heap, params.mesh_light_pdf_address + 2 * instance.instance_index, 2)
    # The Jacobian between the two solid angles is the cube of `local_scale` * `distance` / |`to_light`|.
    pdf = area_pdf * (local_scale * distance) ** 3
    if instance.primitive_type == TRIANGLES:
        pdf /= ti.abs(to_light.dot(normal))
    else:
        pdf *= 2 * radius * radius / (_compute_cap_height(to_center, radius) * to_light.norm() ** 3)
    return ti.select(pdf < ti.math.inf, pdf, 0.0)


@ti.func
def compute_hit_pdf(heap: Static, params: Static, ray: Static, surface: Static) -> ti.f32:
    """Return the pdf with which `sample_mesh_lights` returns the hit `surface` of `ray`, from the ray's origin."""
    instance = InstanceRecord.get_view(heap, ray.instance_address)
    pdf = 0.0
    if params.mesh_light_count > 0 and ray.primitive_address != 0 and instance.blas_ref != 0:
        local_origin = instance.local_from_world @ ray.origin + instance.local_offset
        to_light = instance.local_from_world @ (ray.t * ray.direction)
        normal = normalize(surface.geometric_normal @ instance.world_from_local)
        to_center = load_vertex(heap, ray.primitive_address, 0) - local_origin
        radius = load_sphere_radius(heap, ray.primitive_address)
        pdf = _compute_pdf(heap, params, instance, ray.t * ray.direction.norm(), to_light, normal, to_center, radius)
    return pdf


@ti.func
def sample_mesh_lights(heap: Static, params: Static, position: Static, u: Static, features: Static) -> LightSample:
    """Sample a point of the mesh lights from the world-space `position`. features: `MaterialFeatures`."""
    # Select an instance and a primitive.
    light_index, u_remapped = sample_discrete(heap, params.mesh_light_address, params.mesh_light_count, u.x)
    light = MeshLightRecord.get_view(heap, params.mesh_light_address + params.mesh_light_count + 1, light_index)
    primitive_index, u_remapped = sample_discrete(heap, light.cdf_address, light.primitive_count, u_remapped)
    instance = InstanceRecord.get_view(heap, light.instance_address)
    primitives_address = light.cdf_address + light.primitive_count + 1

    # Sample a triangle by area, or a sphere by solid angle, in local space.
    local_origin = instance.local_from_world @ position + instance.local_offset
    to_light = Vec3(0)
    normal = Vec3(0)
    to_center = Vec3(0)
    radius = 0.0
    barycentric = Vec2(0)
    if instance.primitive_type == TRIANGLES:
        vertices = [load_vector(heap, primitives_address + 9 * primitive_index + 3 * k) for k in ti.static(range(3))]
        barycentric = ti.sqrt(u_remapped) * Vec2(u.y, 1 - u.y)
        to_light = interpolate_attribute(vertices, barycentric) - local_origin
        normal = normalize((vertices[1] - vertices[0]).cross(vertices[2] - vertices[0]))
    else:
        to_center = load_vector(heap, primitives_address + 4 * primitive_index) - local_origin
        radius = load_float(heap, primitives_address + 4 * primitive_index + 3)
        direction = sample_spherical_cap(Vec2(u_remapped, u.y), _compute_cap_height(to_center, radius))
        half_chord = ti.sqrt(ti.max(radius * radius - to_center.norm_sqr() * direction.xy.norm_sqr(), 0))
        distance = to_center.norm() * direction.z - half_chord
        to_light = build_orthonormal_basis(normalize(to_center)) @ direction * distance
        normal = to_light - to_center

    # Evaluate the emitted radiance. Adding an opaque 0 reloads the transforms, which frees a GPU's registers above.
    reloaded_instance = InstanceRecord.get_view(heap, light.instance_address + 2 * (primitive_index >> 30))
    material = get_material(heap, params, light.instance_address)
    radiance = material.emission
    world_to_light = reloaded_instance.world_from_local @ to_light
    world_distance = world_to_light.norm()
    pdf = _compute_pdf(heap, params, reloaded_instance, world_distance, to_light, normal, to_center, radius)
    clearcoat = material.clearcoat if ti.static(features.has_layers) else 0.0
    if ti.static(features.has_textures or features.has_alpha_test):
        point = create_face_point(heap, light.instance_address, primitive_index, normal, barycentric)
        if ti.static(features.has_textures):
            if material.emission_texture:
                radiance *= look_up_texture(heap, material.emission_texture, point).xyz
        if ti.static(features.has_textures and features.has_layers):
            if material.clearcoat_texture:
                clearcoat *= ti.min(look_up_texture(heap, material.clearcoat_texture, point).x, 1)
        if ti.static(features.has_alpha_test):
            radiance *= evaluate_opacity(heap, material, point)
    if ti.static(features.has_layers):
        cos_theta = normalize(normal @ reloaded_instance.local_from_world).dot(normalize(world_to_light))
        radiance *= 1 - compute_clearcoat_reflectance(clearcoat, cos_theta)

    sample = LightSample(0, 0, 0, 0)
    if pdf > 0:
        wi = world_to_light * (1 / world_distance)
        sample = LightSample(wi, world_distance * SHADOW_RAY_FRACTION, radiance * (1 / pdf), pdf)
    return sample
