"""What a path records in its pixel for the denoiser. Kernels call these only if `variant.has_denoiser_features`.

The features are sums over the camera ray and the rays that leave delta lobes, weighted by their throughput like the
radiance. So they show what is seen in a mirror, in glass or in a smooth coat, with either integrator.
"""

from tairt.device.math import normalize
from tairt.device.records import Record
from tairt.device.runtime import ti
from tairt.device.types import Static, Vec3
from tairt.shading.material_record import MaterialType
from tairt.shading.microfacet import MIN_ALPHA

MIN_ALBEDO = 0.04  # is added for the highlights of a coat or of glass
DELTA_NORMAL_WEIGHT = 0.25  # of a mirror or glass, relative to that of the surface behind it


class FeatureSample(Record):
    albedo: Vec3
    normal: Vec3
    depth: ti.f32  # of the first hit


@ti.func
def reset_features(pixel: Static) -> None:
    pixel.albedo = Vec3(0)
    pixel.normal = Vec3(0)
    pixel.depth = 0


@ti.func
def record_hit_features(pixel: Static, path: Static, surface: Static, material: Static, sample: Static) -> None:
    """Add the albedo of the lobes that are not delta lobes, and the normal. sample: the hit's `MaterialSample`."""
    if path.is_specular_path:
        delta_fraction = ti.select(material.transmission > 0, 1.0, 0.0)
        albedo = sample.color
        if material.material_type == MaterialType.MICROFACET:
            specular_fraction = sample.metallic + sample.transmission * (1 - sample.metallic)
            delta_fraction = ti.select(sample.roughness**2 < MIN_ALPHA, specular_fraction, 0.0)
            albedo = albedo * (1 - delta_fraction) + sample.emitted_radiance  # so that an emissive texture stays sharp
        geometric_normal = surface.geometric_normal
        is_back = geometric_normal.dot(surface.shading_normal) * geometric_normal.dot(path.direction) > 0
        throughput = ti.min(path.throughput, 1)
        normal_weight = throughput.max() * ti.math.mix(1, DELTA_NORMAL_WEIGHT, delta_fraction)
        highlight_albedo = ti.select(material.is_lambertian, 0.0, MIN_ALBEDO)
        pixel.albedo += throughput * (ti.min(albedo + sample.sheen_color, 1) + highlight_albedo)
        pixel.normal += ti.select(is_back, -normal_weight, normal_weight) * normalize(surface.shading_normal)
        if path.bounce_count == 0:
            pixel.depth = path.t


@ti.func
def record_miss_features(pixel: Static, path: Static) -> None:
    """Add the environment that is seen through delta lobes, as a white surface that faces the ray."""
    if path.is_specular_path and path.bounce_count > 0:
        throughput = ti.min(path.throughput, 1)
        pixel.albedo += throughput
        pixel.normal -= throughput.max() * normalize(path.direction)
