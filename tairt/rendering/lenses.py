"""A camera's parameters on the device, and the lens models of `scene/lens.py` in float32."""

import math
from typing import Any

import numpy as np

from tairt.core.types import Array
from tairt.device.math import fast_atan2
from tairt.device.records import Record
from tairt.device.runtime import impl, ti
from tairt.device.types import Mat3, Static, Vec2, Vec3, Vec4, macro
from tairt.scene import distortion
from tairt.scene.camera import Camera
from tairt.scene.lens import PANORAMA_HALF_EXTENTS, PANORAMA_TOLERANCE, LensModel

PINHOLE, FISHEYE, EQUIRECTANGULAR, EQUAL_AREA = range(len(LensModel))
MAX_NEWTON_STEP_COUNT = 48
# Newton's method stops at the larger of these two residuals, and fails at MAX_RESIDUAL_RATIO times that.
RESIDUAL_IN_PIXELS = 5e-4
RELATIVE_RESIDUAL = 3e-7  # of the distorted radius
MAX_RESIDUAL_RATIO = 10
MAX_FOOTPRINT_RATIO = 8.0  # between a pixel's angular size and that at the optical axis
TAYLOR_TERM_COUNT = 10

CoefficientVector: Any = ti.types.vector(len(distortion.Coefficients._fields), ti.f32)


class CameraParams(Record):
    """The image plane holds the normalized coordinates of the lens model. For a pinhole, it is z = 1."""

    eye: Vec3
    world_from_camera: Mat3
    pixel_steps: Vec3  # on the image plane: x per column, x per row, and y per row
    image_plane_origin: Vec2  # the image's top left corner
    lens_radius: ti.f32
    focus_distance: ti.f32
    is_orthographic: ti.i32
    width: ti.i32
    height: ti.i32
    filter_coefficients: Vec4  # of `sample_pixel_filter`; read only if samples are jittered
    # Only a kernel for nonlinear cameras reads these:
    lens_model: ti.i32  # the index of a `LensModel`
    has_distortion: ti.i32
    distortion_coefficients: CoefficientVector
    max_radius: ti.f32  # as in `ValidRange`
    max_distorted_radius: ti.f32
    panorama_half_extents: Vec2


class LensSample(Record):
    """The state of `unproject_samples` for one lane."""

    target: Vec2  # on the image plane
    point: Vec2  # the estimate of `target` before distortion
    step: Vec2
    squared_error: ti.f32  # of `point`, relative to its tolerance
    error_scale: ti.f32  # 1 / tolerance^2
    determinant: ti.f32  # of the Jacobian at `point`


def pack_camera(camera: Camera, world_origin: Array) -> Array:
    """Return the `CameraParams` (1,) of `camera`, with its position relative to `world_origin` (3,)."""
    image_plane_from_pixel = np.linalg.inv(camera.K)
    params = CameraParams.pack(
        eye=camera.eye - world_origin,
        world_from_camera=camera.world_from_camera[:3, :3],
        pixel_steps=image_plane_from_pixel[[0, 0, 1], [0, 1, 1]],
        image_plane_origin=(image_plane_from_pixel @ (-0.5, -0.5, 1))[:2],
        lens_radius=camera.aperture / 2,
        focus_distance=camera.focus,
        is_orthographic=camera.orthographic,
        width=camera.size[0],
        height=camera.size[1],
        lens_model=list(LensModel).index(camera.model),
        panorama_half_extents=np.multiply(PANORAMA_HALF_EXTENTS.get(camera.model, math.inf), 1 + PANORAMA_TOLERANCE),
    )
    if camera.distortion.any():
        params["has_distortion"] = True
        params["distortion_coefficients"] = camera.lens.coefficients
        params["max_radius"], params["max_distorted_radius"] = np.minimum(camera.lens.valid_range, 1e18)
    return params


@macro
def _evaluate_distortion(point: Any, coefficients: Any) -> tuple[Any, Any, Any]:
    """Return the distorted `point`, the Jacobian as a vector (xx, xy, yx, yy), and whether the map is regular."""
    x, y = _list_components(point)
    distorted, jacobian, is_regular = distortion.evaluate_distortion(
        x, y, _list_components(coefficients), impl.expr_init
    )
    return ti.Vector(distorted), ti.Vector(jacobian), is_regular


@macro
def _compute_newton_step(jacobian: Any, residual: Any) -> Any:
    return ti.Vector(distortion.compute_newton_step(_list_components(jacobian), *_list_components(residual)))


def _list_components(vector: Any) -> list[Any]:
    return [impl.subscript(None, vector, k) for k in range(vector.n)]


@ti.func
def project_camera_point(camera: Static, point: Vec3, is_nonlinear: Static) -> "tuple[Vec2, ti.u1]":
    """Return the pixel coordinates of the camera-space `point`, and their validity, as `Camera.project_points` does.

    camera: a `CameraParams`. is_nonlinear: False if the camera is known to be linear, which compiles less code.
    """
    plane_xy = point.xy * ti.select(camera.is_orthographic, 1.0, 1 / point.z)
    is_valid = point.z > 0
    if ti.static(is_nonlinear):
        if camera.lens_model != PINHOLE:
            is_valid = (point != 0).any()
            direction = point / ti.abs(point).max()
            if camera.lens_model == FISHEYE:
                radius = direction.xy.norm()
                plane_xy = fast_atan2(radius, direction.z) * ti.select(radius > 0, direction.xy / radius, Vec2(1, 0))
            else:
                latitude = fast_atan2(direction.y, direction.xz.norm())
                height = ti.select(camera.lens_model == EQUAL_AREA, direction.y / direction.norm(), latitude)
                plane_xy = Vec2(fast_atan2(direction.x, direction.z), height)
        if camera.has_distortion:
            coefficients = camera.distortion_coefficients
            distorted, _, is_regular = _evaluate_distortion(plane_xy, coefficients)
            is_valid &= is_regular & (plane_xy.norm() <= camera.max_radius)
            plane_xy = distorted
    offset = plane_xy - camera.image_plane_origin
    pixel_steps = camera.pixel_steps
    row = offset.y / pixel_steps.z
    return Vec2((offset.x - pixel_steps.y * row) / pixel_steps.x, row) - 0.5, is_valid


@ti.func
def _compute_cosine_and_sinc(squared_angle: ti.f32) -> Vec2:
    """Return cos(x) and sin(x) / x of an angle x from -pi to pi. `fast_sincos` is too coarse for long focal lengths."""
    sums = Vec2(0)
    for k in ti.static(range(TAYLOR_TERM_COUNT - 1, -1, -1)):
        terms = ti.static((1 / math.factorial(2 * k), 1 / math.factorial(2 * k + 1)))
        sums = Vec2(terms[0], terms[1]) - sums * squared_angle
    return sums


@ti.func
def _undistort_samples(camera: Static, samples: Static) -> None:
    """Solve for each `point` as `undistort_points` does. A lane's result does not depend on the other lanes."""
    coefficients = camera.distortion_coefficients
    max_squared_radius = camera.max_radius**2
    max_squared_target = camera.max_distorted_radius**2
    min_squared_tolerance = (RESIDUAL_IN_PIXELS * ti.abs(camera.pixel_steps.xz).min()) ** 2
    for k in range(samples.size):
        sample = samples[k]
        squared_target = sample.target.norm_sqr()
        sample.error_scale = 1 / ti.max(RELATIVE_RESIDUAL**2 * squared_target, min_squared_tolerance)
        sample.squared_error = ti.select(
            squared_target <= max_squared_target, squared_target * sample.error_scale, ti.math.nan
        )
        sample.point = Vec2(0)
        sample.step = sample.target
    for _ in range(MAX_NEWTON_STEP_COUNT):
        unsolved_count = 0
        for k in range(samples.size):
            sample = samples[k]
            candidate = sample.point + sample.step
            distorted, jacobian, is_regular = _evaluate_distortion(candidate, coefficients)
            residual = sample.target - distorted
            squared_error = residual.norm_sqr() * sample.error_scale
            is_better = (
                is_regular
                & (candidate.norm_sqr() <= max_squared_radius)
                & (squared_error < sample.squared_error)
                & (sample.squared_error > 1)
            )
            sample.point = ti.select(is_better, candidate, sample.point)
            sample.step = ti.select(is_better, _compute_newton_step(jacobian, residual), 0.5 * sample.step)
            sample.squared_error = ti.select(is_better, squared_error, sample.squared_error)
            determinant = jacobian.x * jacobian.w - jacobian.y * jacobian.z
            sample.determinant = ti.select(is_better, determinant, sample.determinant)
            unsolved_count += ti.select(sample.squared_error > 1, 1, 0)
        if unsolved_count == 0:
            break


@ti.func
def _compute_direction(sample: Static, panorama_half_extents: Static, lens_model: Static) -> Vec3:
    point = sample.point
    is_valid = sample.squared_error <= MAX_RESIDUAL_RATIO**2
    direction = Vec3(point, 1)
    scale = 1.0
    if ti.static(lens_model in (PINHOLE, FISHEYE)):
        # The distortion's magnification around the optical axis, and along the radius.
        squared_radius = point.norm_sqr()
        tangential_scale = ti.sqrt((sample.target.norm_sqr() + 1e-30) / (squared_radius + 1e-30))
        radial_scale = sample.determinant / tangential_scale
        if ti.static(lens_model == PINHOLE):
            scale = ti.min(tangential_scale, radial_scale * ti.sqrt(squared_radius + 1))
        else:
            cosine, sinc = _compute_cosine_and_sinc(squared_radius)
            direction = Vec3(point * sinc, cosine)
            scale = ti.min(tangential_scale / ti.abs(sinc), radial_scale)
            is_valid &= squared_radius <= math.pi**2
    else:
        sine = point.y
        cosine = 0.0
        if ti.static(lens_model == EQUAL_AREA):
            cosine = ti.sqrt(ti.max((1 - sine) * (1 + sine), 0))
            scale = cosine
        else:
            latitude = _compute_cosine_and_sinc(point.y * point.y)
            cosine = latitude.x
            sine *= latitude.y
        longitude = _compute_cosine_and_sinc(point.x * point.x)
        direction = Vec3(point.x * longitude.y * cosine, sine, longitude.x * cosine)
        is_valid = (ti.abs(point.x) <= panorama_half_extents.x) & (ti.abs(point.y) <= panorama_half_extents.y)
    return ti.select(is_valid, direction * ti.math.clamp(scale, 1 / MAX_FOOTPRINT_RATIO, MAX_FOOTPRINT_RATIO), 0.0)


@ti.func
def unproject_samples(camera: Static, packet: Static, rays: Static) -> None:
    """Set the camera-space `direction` of each of `rays` from the image plane point in its `slope` of `packet`.

    The direction is 0 outside the valid range. Otherwise it is scaled so that, as for a pinhole, the longer axis of a
    pixel's footprint is t * `pixel_steps.z`. Texture filtering and the denoiser rely on that.
    """
    samples = LensSample.make_soa(packet.size)
    for k in range(samples.size):
        samples[k].target = packet[k].slope
        samples[k].point = packet[k].slope
        samples[k].squared_error = 0
        samples[k].determinant = 1
    if camera.has_distortion:
        _undistort_samples(camera, samples)
    half_extents = camera.panorama_half_extents
    for lens_model in ti.static(range(len(LensModel))):  # a loop without branches for each model
        if camera.lens_model == lens_model:
            for k in range(samples.size):
                rays[k].direction = _compute_direction(samples[k], half_extents, lens_model)
