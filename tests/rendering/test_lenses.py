import attrs
import numpy as np
import pytest

import tairt
from tairt.device.runtime import start_runtime, ti
from tairt.device.types import Floats, Ints, Static
from tairt.geometry.bvh.traverse import Ray
from tairt.geometry.bvh.traverse_packet import PacketRay
from tairt.rendering.lenses import CameraParams, pack_camera, project_camera_point, unproject_samples
from tests.support.helpers import ARCH, create_icosphere, create_renderer
from tests.support.sample_cameras import LENS_NAMES, create_lens_camera, project_with_opencv

pytestmark = pytest.mark.filterwarnings("ignore:depth is the camera's z")


def render_room(camera, outputs):
    """Render the inside of a closed mesh that contains `camera`, and a few other shapes."""
    shapes = (create_icosphere(), tairt.Sphere((0.1, 0.1, 0.4), 0.1), tairt.Plane((0, -0.8, 0), (0, 1, 0)))
    return create_renderer(*shapes, camera=camera).render(outputs=outputs)


@pytest.mark.parametrize("name", LENS_NAMES)
def test_rendered_positions_project_to_their_pixels_in_opencv(name, backend):
    camera = create_lens_camera(name, scale=2)
    frame = render_room(camera, ("position", "distance", "instance", *(() if camera.is_panoramic else ("depth",))))
    is_hit = frame.instance >= 0
    has_ray = np.isfinite(camera.generate_rays()[1]).all(axis=-1)
    assert (is_hit != has_ray).sum() <= 2  # a pixel center may be within the tolerance of a fold
    positions = frame.position[is_hit]
    errors = np.abs(project_with_opencv(camera, positions) - np.argwhere(is_hit)[:, ::-1])
    # At 180 degrees from a fisheye's axis, a whole circle of pixels has one direction.
    assert errors[camera.project(positions)[1] > -0.999 * frame.distance[is_hit]].max() < 0.01
    np.testing.assert_allclose(frame.distance[is_hit], np.linalg.norm(positions - camera.eye, axis=1), rtol=2e-5)
    assert np.isposinf(frame.distance[~is_hit]).all()
    if not camera.is_panoramic:
        np.testing.assert_allclose(frame.depth[is_hit], camera.project(positions)[1], atol=2e-5)
        assert np.isposinf(frame.depth[~is_hit]).all()


@pytest.mark.parametrize("name", ["12 coefficients", "fisheye beyond 180 degrees"])
def test_corner_of_a_large_image_is_within_a_hundredth_of_a_pixel(name):
    camera = attrs.evolve(create_lens_camera(name, scale=60), size=(64, 64))
    pixels = project_with_opencv(camera, render_room(camera, ("position",)).position.reshape(-1, 3))
    assert np.abs(pixels - np.argwhere(np.ones((64, 64)))[:, ::-1]).max() < 0.01


@pytest.mark.parametrize("size", [(2, 1), (8, 4), (24, 12)])
def test_tiles_wider_than_a_packet_have_no_holes(size):
    camera = create_lens_camera("equirectangular").resized(size)
    frame = render_room(camera, ("position", "distance"))
    np.testing.assert_allclose(frame.position, camera.unproject(frame.distance, is_distance=True), atol=1e-5)
    assert np.isfinite(frame.position).all()


def test_bounds_do_not_cull_edges_that_the_lens_bends():
    camera = tairt.Camera.look_at((0, 0, 0), (0, 0, -1), fov=180, size=(64, 64), projection="fisheye")
    wall = tairt.Mesh([(-9, -1, -1), (9, -1, -1), (9, 1, -1), (-9, 1, -1)], [(0, 1, 2), (0, 2, 3)])
    frame = create_renderer(wall, camera=camera).render(outputs=("instance", "position"))
    assert np.flatnonzero(frame.instance[:, 32] == 0).tolist() == list(range(16, 48))


def test_depth_without_meaning_names_the_distance():
    with pytest.raises(tairt.Error, match="a panorama has no z-depth; use distance"):
        render_room(create_lens_camera("equirectangular"), ("depth",))
    with pytest.warns(tairt.Notice, match="negative beyond 90 degrees.*use distance"):
        render_room(create_lens_camera("fisheye beyond 180 degrees"), ("depth", "position"))


@ti.kernel
def project_on_device(is_nonlinear: Static, words: Ints, points: Floats, results: Floats):
    for index in range(points.shape[0] // 3):
        point = ti.Vector([points[3 * index + k] for k in ti.static(range(3))])
        pixel, is_valid = project_camera_point(CameraParams.get_view(words, 0), point, is_nonlinear)
        for k in ti.static(range(2)):
            results[2 * index + k] = ti.select(is_valid, pixel[k], ti.math.nan)


@pytest.mark.parametrize("name", [*LENS_NAMES, "skew", "orthographic"])
def test_kernel_projection_matches_project_points(name):
    camera = tairt.Camera(np.eye(4), [[50, 3, 40], [0, 60, 30], [0, 0, 1]], (80, 60), name == "orthographic")
    if name in LENS_NAMES:
        camera = attrs.evolve(create_lens_camera(name), world_from_camera=np.eye(4))
    points = np.random.default_rng(0).normal(size=(500, 3)).astype(np.float32)
    pixels = np.empty((500, 2), np.float32)
    words = pack_camera(camera, np.zeros(3)).view(np.int32)
    start_runtime(ARCH).call(project_on_device, not camera.is_linear, words, points.ravel(), pixels.ravel())
    expected, is_valid = camera.project_points(points)
    np.testing.assert_array_equal(np.isfinite(pixels).all(axis=1), is_valid)
    is_near_image = (np.abs(expected) < 300).all(axis=1)
    np.testing.assert_allclose(pixels[is_near_image], expected[is_near_image], atol=2e-3)


@ti.kernel
def compute_direction_lengths(words: Ints, points: Floats, lengths: Floats):
    for index in range(lengths.shape[0]):
        packet = PacketRay.make_soa(1)
        rays = Ray.make_soa(1)
        packet[0].slope = ti.Vector([points[2 * index], points[2 * index + 1]])
        unproject_samples(CameraParams.get_view(words, 0), packet, rays)
        lengths[index] = rays[0].direction.norm()


@pytest.mark.parametrize("name", LENS_NAMES)
def test_ray_is_scaled_to_the_longer_axis_of_its_footprint(name):
    camera = attrs.evolve(create_lens_camera(name), K=np.eye(3))
    points = np.random.default_rng(0).uniform(-0.42, 0.42, (200, 2)) * (1 if camera.model == "pinhole" else 2)
    lengths = np.empty(len(points), np.float32)
    words = pack_camera(camera, np.zeros(3)).view(np.int32)
    start_runtime(ARCH).call(compute_direction_lengths, words, points.astype(np.float32).ravel(), lengths)
    differences = camera.generate_rays(points[:, None] + 1e-6 * np.eye(2))[1] - camera.generate_rays(points[:, None])[1]
    np.testing.assert_allclose(1 / lengths, np.linalg.norm(differences / 1e-6, ord=2, axis=(1, 2)), rtol=0.05)


def render_color(camera, *shapes, **options):
    """Render white `shapes` in a gray environment. All callers share one kernel."""
    items = [(shape, tairt.Unlit(1)) for shape in shapes]
    renderer = create_renderer(*items, camera=camera, environment=0.25)
    return renderer.render(integrator="whitted", denoise=False, pixel_filter="box", **options)


@pytest.mark.parametrize("background", [None, 0.5])
def test_pixels_outside_the_valid_range_show_neither_shapes_nor_the_environment(background):
    camera = create_lens_camera("fisheye with a fold")
    plane = tairt.Plane(np.add(camera.eye, (0, 1, 0)), (0, -1, 0))
    frame = render_color(camera, plane, samples=1, background=background)
    directions = camera.generate_rays()[1]
    is_hit = directions[..., 1] > 0
    miss_color = np.where(np.isnan(directions[..., 1]), 0, 0.25) if background is None else background
    np.testing.assert_array_equal(frame.alpha, is_hit)
    np.testing.assert_allclose(frame.color[..., 0], np.where(is_hit, 1, miss_color), atol=1e-3)


@pytest.mark.parametrize(("name", "pixel"), [("4 coefficients", (14, 14)), ("fisheye beyond 180 degrees", (9, 36))])
def test_aperture_blurs_only_what_is_out_of_focus(name, pixel):
    camera = attrs.evolve(create_lens_camera(name), aperture=0.5, focus=2)
    areas = []
    for distance in (2, 1):
        center = camera.unproject(distance, pixel, is_distance=camera.model == "fisheye")
        sphere = tairt.Sphere(center, 0.1 * distance)
        sharp, blurred = (render_color(attrs.evolve(camera, aperture=a), sphere, samples=32).alpha for a in (0, 0.5))
        assert blurred.sum() == pytest.approx(sharp.sum(), rel=0.1)
        areas.append((blurred > 0).sum() / (sharp > 0).sum())
    assert areas[0] < 1.25
    assert areas[1] > 2
