"""Immutable copies of scene snapshots on the device, and the cache that shares their unchanged parts."""

import operator
from collections.abc import Callable
from dataclasses import dataclass

from tairt.core import timing
from tairt.core.types import Array
from tairt.device.heap import get_heap
from tairt.device.runtime import Runtime
from tairt.geometry.shape_cache import ShapeCache
from tairt.geometry.tlas import Tlas
from tairt.io.images import load_pixels
from tairt.queries.query_scene import QueryScene
from tairt.scene.shapes import Floor
from tairt.scene.snapshot import SceneSnapshot
from tairt.shading.lights.envmap import EnvironmentMap
from tairt.shading.lights.light_sampler import LightSampler
from tairt.shading.lights.mesh_lights import MeshLights
from tairt.shading.material_table import MaterialTable
from tairt.shading.opacity import get_alpha_test
from tairt.shading.variant import KernelVariant, MaterialFeatures


@dataclass(frozen=True, eq=False)
class DeviceScene:
    """The geometry and the materials of one snapshot. It owns their memory, so later edits cannot affect a launch."""

    tlas: Tlas
    materials: MaterialTable

    @property
    def features(self) -> MaterialFeatures:
        """The features that the materials, the meshes and the instances require."""
        features = self.materials.features._replace(has_shadowless=self.tlas.instances.has_shadowless_rows)
        if any(getattr(shape, "opacity", None) is not None for shape in self.tlas.device_shapes):
            return features._replace(has_alpha_test=True, has_opacity=True)
        return features

    def create_variant(self, features: MaterialFeatures) -> KernelVariant:
        """Return the variant of this back end for a kernel with the material `features`."""
        backend = self.tlas.heap.runtime.backend
        return KernelVariant(backend.lane_count, backend.uses_packets and not features.has_alpha_test, features)

    def create_query_scene(self) -> QueryScene:
        return QueryScene(self.tlas, self.materials.block.address, self.materials, get_alpha_test(self.features, False))


@dataclass(frozen=True, eq=False)
class DeviceLights:
    """The lights of one `DeviceScene`. It owns their memory."""

    sampler: LightSampler
    environment_map: EnvironmentMap | None
    mesh_lights: MeshLights | None
    param_records: tuple[Array, ...]  # the parts of `LaunchParams` that these determine
    catcher: Floor | None
    catcher_environment_luminance: float

    @property
    def has_shadow_catcher(self) -> bool:
        return self.catcher is not None


class _CacheEntry[T]:
    """The latest value of one part, and the objects that it was built from, which are compared by identity."""

    def __init__(self) -> None:
        self.value: T | None = None
        self._sources: tuple[object, ...] = ()

    def get_or_build(self, sources: tuple[object, ...], build: Callable[[], T], releases_first: bool = False) -> T:
        """Return the value for `sources`. releases_first: drop the previous value before `build` allocates."""
        if self.value is None or not all(map(operator.is_, sources, self._sources)):
            if releases_first:
                self.value = None
            with timing.measure_phase("build"):
                self.value = build()
            self._sources = sources
        return self.value


class DeviceSceneCache:
    """Builds the parts of a snapshot that differ from those of the previous one. Use it only inside `Runtime.call`.

    allows_refit: a mesh from `with_vertices` may reuse the BVH of the mesh that it replaces.
    """

    def __init__(self, runtime: Runtime, allows_refit: bool) -> None:
        self.runtime = runtime
        self._heap = get_heap(runtime)
        self._shapes = ShapeCache(self._heap, allows_refit)
        self._tlas = _CacheEntry[Tlas]()
        self._materials = _CacheEntry[MaterialTable]()
        self._environment_map = _CacheEntry[EnvironmentMap]()
        self._mesh_lights = _CacheEntry[MeshLights]()
        self._lights = _CacheEntry[DeviceLights]()

    def get_scene(self, snapshot: SceneSnapshot) -> DeviceScene:
        if self._tlas.value and not self._tlas.value.is_precise_at(snapshot.viewpoint):
            self._tlas.value = None
        tlas = self._tlas.get_or_build(
            (snapshot.instances,),
            lambda: Tlas(self._shapes, snapshot.instances, snapshot.viewpoint),
            releases_first=True,
        )
        materials = self._materials.get_or_build(
            (snapshot.materials,),
            lambda: MaterialTable(self._heap, snapshot.materials, load_pixels, self._materials.value),
        )
        return DeviceScene(tlas, materials)

    def get_lights(self, snapshot: SceneSnapshot, scene: DeviceScene, samples_mesh_lights: bool) -> DeviceLights:
        """Return the lights of `snapshot`, whose device copy is `scene`."""
        # This array identifies the TLAS without keeping it alive, which would prevent a refit.
        tlas_identity = scene.tlas.addresses
        environment = snapshot.environment
        environment_map = None
        if environment:
            environment_map = self._environment_map.get_or_build(
                (environment.source,), lambda: EnvironmentMap(self._heap, load_pixels(environment.source))
            )
        mesh_lights = None
        emissions = scene.materials.records["emission"]
        if samples_mesh_lights and emissions.any():
            mesh_lights = self._mesh_lights.get_or_build(
                (tlas_identity, scene.materials),
                lambda: MeshLights(scene.tlas, snapshot.instances, emissions, self._mesh_lights.value),
            )
        return self._lights.get_or_build(
            (tlas_identity, snapshot.lights, environment, environment_map, mesh_lights),
            lambda: _build_lights(snapshot, scene.tlas, environment_map, mesh_lights),
        )


def _build_lights(
    snapshot: SceneSnapshot, tlas: Tlas, environment_map: EnvironmentMap | None, mesh_lights: MeshLights | None
) -> DeviceLights:
    catchers = [shape for shape in snapshot.instances.shapes if isinstance(shape, Floor)]
    param_records = [mesh_lights.params] if mesh_lights else []
    mean_luminance = 0.0
    catcher_luminance = 0.0
    if environment_map and snapshot.environment:
        param_records.append(environment_map.pack_params(snapshot.environment))
        mean_luminance = environment_map.get_mean_luminance(snapshot.environment)
        if catchers:
            catcher_luminance = environment_map.compute_diffuse_luminance(snapshot.environment, catchers[-1].normal)
    mesh_light_intensity = mesh_lights.intensity if mesh_lights else 0
    contrast = environment_map.contrast if environment_map else 1
    sampler = LightSampler(tlas, snapshot.lights, mean_luminance, mesh_light_intensity, contrast)
    return DeviceLights(
        sampler,
        environment_map,
        mesh_lights,
        (sampler.params, *param_records),
        catchers[-1] if catchers else None,
        catcher_luminance,
    )
