"""Cameras. Camera space is OpenCV's: x right, y down, z forward, with integer coordinates at pixel centers."""

import math
from collections.abc import Mapping

import attrs
import numpy as np
from attrs import field
from attrs.converters import optional
from numpy.typing import ArrayLike

from tairt.core import limits, transforms, validation
from tairt.core.arrays import make_read_only
from tairt.core.errors import Error, error_context, make_unknown_name_error
from tairt.core.types import Array
from tairt.core.validation import format_vector, to_boolean, to_non_negative, to_positive
from tairt.scene.base import SceneValue, prepare_fields
from tairt.scene.lens import (
    PANORAMA_HALF_EXTENTS,
    Lens,
    LensModel,
    check_coefficient_count,
    to_distortion,
    to_lens_model,
)
from tairt.scene.settings import to_sample_count

OPENGL_FROM_OPENCV = make_read_only(np.diag([1.0, -1, -1, 1]))
DEFAULT_FOV = 40
PROJECTIONS = ("perspective", "orthographic", "fisheye", "equirectangular", "equal_area")


def to_image_size(value: object) -> tuple[int, int]:
    """Convert `value` to (width, height) in pixels."""
    if not isinstance(value, list | tuple | np.ndarray) or len(value) != 2:
        raise Error(f"expected (width, height), got {value!r}")
    width, height = (validation.to_integer(length, 1, limits.MAX_PIXEL_COUNT) for length in value)
    limits.check_limit(width * height, limits.MAX_PIXEL_COUNT, "pixels")
    return width, height


def _to_rigid_transform(value: object) -> Array:
    matrix = transforms.to_affine_matrix(value)
    if matrix.ndim != 2 or not np.allclose(matrix[:3, :3].T @ matrix[:3, :3], np.eye(3), atol=1e-2):
        raise Error("expected a rotation and a translation, without scale or shear")
    return matrix


def _to_intrinsics(value: object) -> Array:
    matrix = validation.check_shape(validation.to_finite_array(value), 3, 3)
    if matrix[0, 0] == 0 or matrix[1, 1] == 0 or matrix[1, 0] != 0 or matrix[2].tolist() != [0, 0, 1]:
        raise Error(f"expected [[fx, skew, cx], [0, fy, cy], [0, 0, 1]] with nonzero fx and fy, got {matrix.tolist()}")
    return matrix


def _make_centered_intrinsics(focal_lengths: float | Array, size: tuple[int, int]) -> Array:
    width, height = size
    fx, fy = np.broadcast_to(focal_lengths, 2)
    return np.array([[fx, 0, (width - 1) / 2], [0, fy, (height - 1) / 2], [0, 0, 1]])


def make_panorama_intrinsics(model: LensModel, size: tuple[int, int]) -> Array:
    """Return the K (3, 3) with which an image of `size` covers the whole sphere."""
    return _make_centered_intrinsics(np.divide(size, PANORAMA_HALF_EXTENTS[model]) / 2, size)


def _compute_focal_length(fov: object, image_height: int, model: LensModel = LensModel.PINHOLE) -> float:
    with error_context("fov"):
        if model == LensModel.FISHEYE:
            return image_height / math.radians(validation.to_number(to_positive(fov), 0, 360))
        return image_height / 2 / math.tan(math.radians(validation.to_number(fov, 0, 180, exclusive=True)) / 2)


def _select_lens_model(projection: str | None, has_ortho_height: bool) -> LensModel:
    if projection is None:
        return LensModel.PINHOLE
    projection = validation.to_choice(projection, *PROJECTIONS)
    if has_ortho_height != (projection == "orthographic"):
        raise Error(f"{projection!r} {'cannot have' if has_ortho_height else 'needs'} an ortho_height")
    return LensModel.PINHOLE if projection in ("perspective", "orthographic") else LensModel(projection)


@attrs.frozen(eq=False, slots=False, field_transformer=prepare_fields)
class Camera(SceneValue):
    """A pinhole, thin-lens, orthographic, fisheye or panoramic camera. Create one with `look_at` or a `from_` method.

    world_from_camera: a rigid transform (4, 4). Camera space is OpenCV's: x right, y down, z forward.
    K: the intrinsics (3, 3), in pixels, with integer coordinates at pixel centers. size: (width, height) in pixels.
    orthographic: rays are parallel, and the focal lengths in `K` are pixels per world unit.
    aperture: the lens diameter. focus: the depth that is in focus. Both are in world units.
    samples: overrides the scene's sample count for this camera.
    model: "pinhole", "fisheye", "equirectangular" or "equal_area". `K` applies to its normalized coordinates.
    distortion: the coefficients (N,), as for `from_opencv`; empty without distortion.
    """

    world_from_camera: Array = field(converter=_to_rigid_transform)
    K: Array = field(converter=_to_intrinsics)
    size: tuple[int, int] = field(converter=to_image_size)
    orthographic: bool = field(default=False, converter=to_boolean)
    aperture: float = field(default=0, converter=to_non_negative)
    focus: float = field(default=1, converter=to_positive)
    samples: int | None = field(default=None, converter=optional(to_sample_count))
    model: LensModel = field(default=LensModel.PINHOLE, converter=to_lens_model, kw_only=True)
    distortion: Array = field(default=None, converter=to_distortion, kw_only=True)

    def __attrs_post_init__(self) -> None:
        with error_context("distortion"):
            check_coefficient_count(self.model, len(self.distortion))
        if self.orthographic and not self.is_linear:
            raise Error("an orthographic camera cannot have distortion, or a model other than pinhole")

    @classmethod
    def look_at(
        cls,
        eye: ArrayLike,
        target: ArrayLike,
        up: ArrayLike | None = None,
        fov: float = DEFAULT_FOV,
        size: tuple[int, int] = (1280, 720),
        *,
        aperture: float = 0,
        focus: float | None = None,
        ortho_height: float | None = None,
        projection: str | None = None,
        distortion: ArrayLike | None = None,
    ) -> "Camera":
        """Create a camera at `eye` (3,) with `target` (3,) at the center of the image. Vectors are in world space.

        up: (3,); the default is +y, or -z when looking straight down and +z when looking straight up.
        fov: the vertical field of view, in degrees. focus: the default is the distance to `target`.
        ortho_height: makes the camera orthographic, with a view of this height in world units.
        projection: "perspective"; "orthographic"; "fisheye", whose `fov` may be up to 360; or a panorama of the whole
            sphere, which has no `fov`: "equirectangular", or "equal_area", whose rows have equal solid angles.
        distortion: as for `from_opencv`. `fov` is the field of view without it.
        """
        with error_context("eye"):
            eye = validation.to_vector(eye)
        with error_context("target"):
            view_direction = validation.to_vector(target) - eye
            if not view_direction.any():
                raise Error(f"{format_vector(eye)} is the same point as eye")
        forward = validation.to_direction(view_direction)
        with error_context("up"):
            if up is None:
                up = (0, 1, 0) if math.hypot(forward[0], forward[2]) > 1e-8 else (0, 0, forward[1])
            right = np.cross(forward, validation.to_direction(up))
            if np.linalg.norm(right) < 1e-9:
                raise Error(
                    f"{format_vector(np.asarray(up))} is parallel to the view direction "
                    f"target - eye = {format_vector(view_direction)}"
                )
        right = validation.to_direction(right)
        world_from_camera = transforms.translate(eye)
        world_from_camera[:3, :3] = np.column_stack([right, np.cross(forward, right), forward])

        with error_context("size"):
            size = to_image_size(size)
        with error_context("projection"):
            model = _select_lens_model(projection, ortho_height is not None)
        if model in PANORAMA_HALF_EXTENTS:
            if fov != DEFAULT_FOV:
                raise Error("fov: a panorama shows every direction, and has no field of view")
            intrinsics = make_panorama_intrinsics(model, size)
        else:
            focal_length = _compute_focal_length(fov, size[1], model)
            if ortho_height is not None:
                with error_context("ortho_height"):
                    focal_length = size[1] / to_positive(ortho_height)
            intrinsics = _make_centered_intrinsics(focal_length, size)
        if focus is None:
            focus = math.hypot(*view_direction)
        is_orthographic = ortho_height is not None
        return cls(
            world_from_camera, intrinsics, size, is_orthographic, aperture, focus, model=model, distortion=distortion
        )

    @classmethod
    def from_opencv(
        cls,
        K: ArrayLike,
        R: ArrayLike,
        t: ArrayLike,
        size: tuple[int, int],
        distortion: ArrayLike | None = None,
        model: str = "pinhole",
    ) -> "Camera":
        """Create a camera that projects the world point X as OpenCV does: without distortion, to K (R X + t).

        K, R: (3, 3). t: (3,). size: (width, height) in pixels.
        model: "pinhole" as in `cv2.projectPoints`, or "fisheye" as in `cv2.fisheye`, also beyond 180 degrees.
        distortion: for a pinhole, the first 4, 5, 8 or 12 of (k1, k2, p1, p2, k3, k4, k5, k6, s1, s2, s3, s4); a 13th
            is nerfstudio's factor of r^8. For a fisheye, (k1, k2, k3, k4), and optionally COLMAP's (p1, p2, sx1, sy1).
        """
        with error_context("t"):
            camera_from_world = transforms.translate(validation.to_vector(validation.to_numeric_array(t).ravel()))
        with error_context("R"):
            camera_from_world[:3, :3] = validation.check_shape(validation.to_finite_array(R), 3, 3)
            world_from_camera = np.linalg.inv(_to_rigid_transform(camera_from_world))
        return cls(world_from_camera, K, size, model=model, distortion=distortion)

    @classmethod
    def from_opengl(
        cls,
        world_from_camera: ArrayLike,
        fov: float = DEFAULT_FOV,
        size: tuple[int, int] = (1280, 720),
        K: ArrayLike | None = None,
    ) -> "Camera":
        """Create a camera from a pose (4, 4) that looks along -z with +y up, as in OpenGL, NeRF and Blender.

        fov: the vertical field of view, in degrees. K: OpenCV intrinsics (3, 3) to use instead of `fov`.
        """
        with error_context("world_from_camera"):
            opencv_pose = _to_rigid_transform(world_from_camera) @ OPENGL_FROM_OPENCV
        with error_context("size"):
            size = to_image_size(size)
        if K is None:
            K = _make_centered_intrinsics(_compute_focal_length(fov, size[1]), size)
        return cls(opencv_pose, K, size)

    from_blender = from_opengl

    @property
    def eye(self) -> Array:
        """The position (3,) in world space."""
        return self.world_from_camera[:3, 3]

    @property
    def camera_from_world(self) -> Array:
        """The extrinsics (4, 4), which hold OpenCV's R and t."""
        return np.linalg.inv(self.world_from_camera)

    @property
    def lens(self) -> Lens:
        """The map between directions in camera space and the coordinates that `K` maps to pixels."""
        return Lens.from_distortion(self.model, self.distortion)

    @property
    def is_linear(self) -> bool:
        """Whether `K` alone describes the projection: an orthographic camera, or a pinhole without distortion."""
        return self.model == LensModel.PINHOLE and not self.distortion.any()

    @property
    def is_panoramic(self) -> bool:
        """Whether the image's columns are longitudes. Such a camera has no z-depth."""
        return self.model in PANORAMA_HALF_EXTENTS

    def resized(self, size: tuple[int, int]) -> "Camera":
        """Return a camera with the image `size` (width, height) and the same vertical field of view.

        A panorama also keeps its horizontal field of view.
        """
        with error_context("size"):
            size = to_image_size(size)
        zoom = np.divide(size, self.size) if self.is_panoramic else size[1] / self.size[1]
        new_from_old = _make_centered_intrinsics(zoom, size) @ np.linalg.inv(_make_centered_intrinsics(1, self.size))
        return attrs.evolve(self, K=new_from_old @ self.K, size=size)

    def project(self, points: ArrayLike) -> tuple[Array, Array]:
        """Project world-space `points` (..., 3) to pixel coordinates (..., 2) as (column, row), and depths (...).

        A point outside the valid range of a distorted or fisheye lens has NaN coordinates.
        """
        offsets = validation.to_vector_array(points, 3) - self.eye
        camera_points = offsets @ np.linalg.inv(self.world_from_camera[:3, :3]).T
        if self.is_linear:
            plane_xy = camera_points[..., :2] if self.orthographic else camera_points[..., :2] / camera_points[..., 2:]
        else:
            with np.errstate(all="ignore"):
                plane_xy = self.lens.project_directions(camera_points)
        return plane_xy @ self.K[:2, :2].T + self.K[:2, 2], camera_points[..., 2]

    def project_points(self, points: ArrayLike) -> tuple[Array, Array]:
        """Project world-space `points` (..., 3) to float64 pixel coordinates (..., 2), and their validity (...).

        A point behind a pinhole camera or outside the lens's valid range is invalid, and has NaN coordinates.
        A valid point may be outside the image.
        """
        with np.errstate(all="ignore"):
            pixels, depths = self.project(points)
        is_valid = np.isfinite(pixels).all(axis=-1) & ((depths > 0) | (not self.is_linear))
        return np.where(is_valid[..., None], pixels, np.nan), is_valid

    def generate_rays(self, pixels: ArrayLike | None = None) -> tuple[Array, Array]:
        """Return the world-space origins and unit directions (..., 3) of the rays through `pixels` (..., 2).

        This inverts `project_points`. A pixel outside the lens's valid range has a NaN direction.

        pixels: (column, row); by default the center of each pixel, as (H, W, 2).
        """
        origins, directions = self._generate_local_rays(pixels)
        directions = directions @ self.world_from_camera[:3, :3].T
        directions /= np.linalg.norm(directions, axis=-1, keepdims=True)
        return transforms.transform_points(self.world_from_camera, origins), directions

    def unproject(self, depth: ArrayLike, pixels: ArrayLike | None = None, *, is_distance: bool = False) -> Array:
        """Compute world-space points (..., 3) from a depth image (H, W), or from depths (...) at `pixels` (..., 2).

        An infinite depth, which marks a miss, gives NaN.

        is_distance: the values are distances along the rays, as in the output `distance`. A panorama has only those.
        """
        if self.is_panoramic and not is_distance:
            raise Error("depth: a panorama has no z-depth; pass the output distance with is_distance=True")
        depths = validation.to_numeric_array(depth).astype(np.float64)[..., None]
        depths[np.isinf(depths)] = np.nan
        if pixels is None and depths.shape[:-1] != self.size[::-1]:
            raise Error(f"depth: expected shape {self.size[::-1]}, got {depths.shape[:-1]}")
        origins, directions = self._generate_local_rays(pixels)
        try:
            np.broadcast_shapes(depths.shape, directions.shape)
        except ValueError:
            shapes = [depths.shape[:-1], directions.shape[:-1]]
            raise Error(f"the shapes of depth and pixels do not broadcast: {shapes}") from None
        if not is_distance:
            directions /= directions[..., 2:]
        return transforms.transform_points(self.world_from_camera, origins + depths * directions)

    def _generate_local_rays(self, pixels: ArrayLike | None) -> tuple[Array, Array]:
        """Return the result of `generate_rays` in camera space."""
        if pixels is None:
            pixels = np.dstack(np.meshgrid(*map(np.arange, self.size)))
        plane_xy = (validation.to_vector_array(pixels, 2) - self.K[:2, 2]) @ np.linalg.inv(self.K[:2, :2]).T
        origins = np.zeros((*plane_xy.shape[:-1], 3))
        if self.orthographic:
            origins[..., :2] = plane_xy
            return origins, np.zeros_like(origins) + np.array([0, 0, 1])
        with np.errstate(all="ignore"):
            return origins, self.lens.unproject_coordinates(plane_xy)


def select_camera(cameras: Mapping[str, Camera], camera: Camera | str | None) -> Camera:
    """Return `camera` itself, the entry of `cameras` with that name, or for None the first entry."""
    if camera is None:
        if not cameras:
            raise Error("the scene has no camera; set scene.camera, or pass one")
        camera = next(iter(cameras))
    if isinstance(camera, str):
        if camera not in cameras:
            raise make_unknown_name_error("camera", camera, cameras)
        camera = cameras[camera]
    with error_context("camera"):
        return validation.check_type(camera, Camera)
