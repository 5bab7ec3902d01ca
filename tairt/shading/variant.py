"""The compile-time flags of the shading kernels."""

from types import ModuleType
from typing import NamedTuple


class MaterialFeatures(NamedTuple):
    """What at least one material or instance of a scene requires."""

    has_phong: bool = False
    has_microfacets: bool = False  # a `Material`
    has_mirrors: bool = False  # Whitted's integrator would trace a secondary ray
    has_glass: bool = False
    has_textures: bool = False  # or a wireframe, or tangents
    has_alpha_test: bool = False  # the opacity can be below 1
    has_opacity: bool = False  # it can also be between 0 and 1
    has_thin_glass: bool = False
    has_specular_color: bool = False  # or a specular texture, or glass whose `specular` is below 1
    has_layers: bool = False  # sheen or a clearcoat
    has_anisotropy: bool = False
    has_shadowless: bool = False  # an instance has `cast_shadow=False`


class KernelVariant(NamedTuple):
    """Each value compiles to its own kernel, so no flag depends on a mesh or an image size.

    integrator, estimator: modules with the interfaces that `rendering/integrators/transport.py` describes, or None in
    a kernel that computes only AOVs.
    """

    lane_count: int  # rays per thread: the pixels of a tile, or 1
    uses_packets: bool  # rays with a common origin are traced as a packet
    materials: MaterialFeatures
    integrator: ModuleType | None = None
    estimator: ModuleType | None = None
    has_environment: bool = False
    has_mesh_lights: bool = False
    has_portals: bool = False
    has_denoiser_features: bool = False
    has_panes: bool = False  # light passes straight through some thin glass
    has_glass_shadows: bool = False  # shadow rays pass through some solid glass
    has_nested_media: bool = False  # solid glass of different materials may overlap
    has_nonlinear_camera: bool = False  # not `Camera.is_linear`: distortion, a fisheye or a panorama

    @property
    def is_sampled(self) -> bool:
        """Whether the kernel takes random samples, rather than one ray through each pixel's center."""
        return self.integrator is not None
