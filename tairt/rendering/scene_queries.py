"""The geometry queries of `Renderer`. Each imports its kernels on first use, which keeps a render's start-up short."""

import abc
import math
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from tairt.core import validation
from tairt.core.errors import error_context
from tairt.core.types import ProgressCallback
from tairt.device.tensors import AnyArray
from tairt.queries.batches import QueryArrays
from tairt.queries.query_scene import QueryScene
from tairt.rendering.device_scene import DeviceScene
from tairt.scene.snapshot import SceneSnapshot

if TYPE_CHECKING:
    from tairt.queries.all_hits import AllHits
    from tairt.queries.points import ClosestPoints
    from tairt.queries.rays import Hits


class SceneQueries(abc.ABC):
    @property
    @abc.abstractmethod
    def arch(self) -> str: ...

    @abc.abstractmethod
    def _take_snapshot(self, time: float | None = None) -> SceneSnapshot: ...

    @abc.abstractmethod
    def _get_device_scene(self, snapshot: SceneSnapshot) -> DeviceScene: ...

    def intersect(
        self,
        origins: ArrayLike,
        directions: ArrayLike,
        t_max: ArrayLike = math.inf,
        *,
        t_min: ArrayLike = 0,
        details: bool = False,
        time: float | None = None,
        out: "Hits | None" = None,
        progress: ProgressCallback | None = None,
    ) -> "Hits":
        """Find the closest hit of each ray `origin + t * direction` with 0 <= `t_min` < t < `t_max`.

        A ray that starts on a surface does not hit it there. A zero or NaN ray is a miss. If an argument of any query
        is a PyTorch tensor, the results are tensors on its device.

        origins, directions: (..., 3) numbers in world space; a direction may have any length.
        t_min, t_max: (...), in lengths of the direction. All four broadcast.
        details: also compute each hit's position and normal.
        time: in seconds, in place of the scene's time.
        out: receives the results; its arrays are contiguous, and have the results' shapes and types.
        progress: is called after each batch with the fraction that is complete, from 0 to 1.
        """
        from tairt.queries.rays import intersect_rays

        scene, rays = self._prepare_rays(origins, directions, t_min, t_max, time, out)
        return intersect_rays(scene, rays, details, progress)

    def occluded(
        self,
        origins: ArrayLike,
        directions: ArrayLike,
        t_max: ArrayLike = math.inf,
        *,
        t_min: ArrayLike = 0,
        time: float | None = None,
        out: AnyArray | None = None,
        progress: ProgressCallback | None = None,
    ) -> AnyArray:
        """Return whether each ray hits anything, as bool (...). It takes `intersect`'s arguments, and is faster."""
        from tairt.queries.rays import test_occlusion

        return test_occlusion(*self._prepare_rays(origins, directions, t_min, t_max, time, out), progress)

    def intersect_all(
        self,
        origins: ArrayLike,
        directions: ArrayLike,
        t_max: ArrayLike = math.inf,
        *,
        t_min: ArrayLike = 0,
        details: bool = False,
        time: float | None = None,
        out: "AllHits | None" = None,
        progress: ProgressCallback | None = None,
    ) -> "AllHits":
        """Find every hit of each ray. It takes `intersect`'s arguments, but NaN is an error.

        A crossing through a shared edge or vertex is one hit, so a ray from inside a closed mesh has an odd number.

        out: its flat arrays have at least as many rows as there are hits. The result is a view of their first rows.
        """
        from tairt.queries.all_hits import find_all_hits

        scene, rays = self._prepare_rays(origins, directions, t_min, t_max, time, out)
        return find_all_hits(scene, rays, details, out, progress)

    def find_closest_points(
        self,
        points: ArrayLike,
        max_distance: ArrayLike = math.inf,
        *,
        time: float | None = None,
        out: "ClosestPoints | None" = None,
        progress: ProgressCallback | None = None,
    ) -> "ClosestPoints":
        """Find the point of any surface that is closest to each of `points`, by world-space distance.

        points: (..., 3) finite numbers in world space.
        max_distance: (...), which broadcasts with `points`. No farther surface is found, which is faster.
        time, out, progress: as for `intersect`.
        """
        from tairt.queries.points import find_closest_points

        return find_closest_points(*self._prepare_points(points, time, out, max_distance=max_distance), progress)

    def compute_winding_number(
        self,
        points: ArrayLike,
        *,
        accuracy: float = 3,
        time: float | None = None,
        out: AnyArray | None = None,
        progress: ProgressCallback | None = None,
    ) -> AnyArray:
        """Return the generalized winding number (...) float32 of the scene at `points` (..., 3).

        It is 1 inside a closed mesh, a sphere or a plane's half-space, and 0 outside. It adds up where solids overlap,
        and varies smoothly across a hole.

        accuracy: from 1.5 to inf. Triangles are approximated in groups beyond this many radii of the group.
        time, out, progress: as for `intersect`.
        """
        from tairt.queries.points import compute_winding_number

        with error_context("accuracy"):
            accuracy = validation.to_number(accuracy, 1.5, math.inf)
        return compute_winding_number(*self._prepare_points(points, time, out), accuracy, progress)

    def contains_points(
        self,
        points: ArrayLike,
        *,
        time: float | None = None,
        out: AnyArray | None = None,
        progress: ProgressCallback | None = None,
    ) -> AnyArray:
        """Return whether the absolute winding number at each of `points` (..., 3) exceeds 0.5, as bool (...).

        time, out, progress: as for `intersect`.
        """
        from tairt.queries.points import test_containment

        return test_containment(*self._prepare_points(points, time, out), progress)

    def compute_signed_distance(
        self,
        points: ArrayLike,
        max_distance: ArrayLike = math.inf,
        *,
        time: float | None = None,
        out: AnyArray | None = None,
        progress: ProgressCallback | None = None,
    ) -> AnyArray:
        """Return the distance (...) float32 from `points` (..., 3) to the closest surface, negative where contained.

        max_distance: (...), to which the magnitude is clamped. That is faster.
        time, out, progress: as for `intersect`.
        """
        from tairt.queries.points import compute_signed_distance

        return compute_signed_distance(*self._prepare_points(points, time, out, max_distance=max_distance), progress)

    def _prepare_rays(
        self, origins: object, directions: object, t_min: object, t_max: object, time: float | None, out: object
    ) -> tuple[QueryScene, QueryArrays]:
        vectors = {"origins": origins, "directions": directions}
        rays = QueryArrays(self.arch, vectors, {"t_min": t_min, "t_max": t_max}, out)
        snapshot = self._take_snapshot(time).with_viewpoint(rays.find_viewpoint("origins"))
        return self._get_device_scene(snapshot).create_query_scene(), rays

    def _prepare_points(
        self, points: object, time: float | None, out: object, **scalars: object
    ) -> tuple[QueryScene, QueryArrays]:
        arrays = QueryArrays(self.arch, {"points": points}, scalars, out)
        snapshot = self._take_snapshot(time).with_viewpoint(arrays.find_viewpoint("points"))
        return self._get_device_scene(snapshot).create_query_scene(), arrays
