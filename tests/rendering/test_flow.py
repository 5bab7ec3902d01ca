"""Forward optical flow and its occlusion mask."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tairt
from tests.support.gltf_builder import GltfBuilder, create_skinned_square, make_z_rotation
from tests.support.helpers import ARCH, create_front_camera, create_icosphere, create_scene, create_square

pytestmark = pytest.mark.filterwarnings("error::tairt.Notice")

FLOW = ("flow", "flow_occlusion")
SIZE = (99, 75)  # not a multiple of the tile size
LENSES = {
    "pinhole": {},
    "orthographic": {"ortho_height": 4},
    "distorted": {"distortion": (-0.2, 0.05, 0.01, -0.01), "fov": 50},
    "fisheye": {"projection": "fisheye", "fov": 200},
    "equirectangular": {"projection": "equirectangular"},
}


def create_camera(eye=(0, 0, 5), target=(0, 0, 0), **options):
    return tairt.Camera.look_at(eye, target, size=SIZE, **options)


def list_next_pixels(flow):
    """Return the coordinates (H, W, 2) that `flow` leads to."""
    return np.moveaxis(np.indices(flow.shape[:2])[::-1], 0, -1) + flow.astype(float)


def warp_image(next_image, flow):
    """Sample `next_image` (H, W, C) bilinearly where `flow` leads."""
    height, width = next_image.shape[:2]
    pixels = np.clip(np.nan_to_num(list_next_pixels(flow)), 0, (width - 1.001, height - 1.001))
    x, y = np.moveaxis(pixels.astype(int), -1, 0)
    u, v = np.moveaxis(pixels % 1, -1, 0)[..., None]
    rows = [(1 - u) * next_image[row, x] + u * next_image[row, x + 1] for row in (y, y + 1)]
    return (1 - v) * rows[0] + v * rows[1]


def create_moving_scene(**lens):
    """Return a scene in which the camera, a mesh and a mesh's vertices move. Each has a smooth pattern of colors."""
    ball = create_icosphere(2)
    ball = create_icosphere(2, colors=0.5 + 0.4 * ball.vertices)
    scene = create_scene()
    spinner = scene.add(ball, tairt.Unlit(1), tairt.scale(0.7))
    scene.animate(spinner, rotation=lambda t: 500 * t, translation=lambda t: (6 * t - 0.9, 0, 0.8))
    jelly = scene.add(ball, tairt.Unlit(1), tairt.translate((0.6, 0, -1)) @ tairt.scale((1, -1.2, 1)))
    scene.animate(jelly, shape=lambda t: ball.with_vertices(ball.vertices + 5 * t * np.sin(2 * ball.vertices[:, ::-1])))
    distance = 2.2 if "projection" in lens else 5
    # The eye is off the planes of symmetry, where rays would hit the edges between triangles.
    scene.animate_camera(lambda t: create_camera((0.1 + 4 * t, 0.07 + 2 * t, distance), (0, -3 * t, 0), **lens))
    return scene


def cast_pixel_rays(scene, pixels=None):
    """Return the hits of the rays through `pixels`."""
    return tairt.Renderer(scene, ARCH).intersect(*scene.camera.generate_rays(pixels))


def assert_flow_tracks_surfaces(scene, min_occluded_count=0):
    """Check with ray queries that exactly the unoccluded pixels lead to their own surface point in the next frame."""
    frame = tairt.Renderer(scene, ARCH).render(outputs=FLOW)
    hits = cast_pixel_rays(scene)
    next_scene = copy.deepcopy(scene)
    next_scene.time += 1 / scene.settings.fps
    pixels = list_next_pixels(frame.flow)
    next_hits = cast_pixel_rays(next_scene, np.nan_to_num(pixels))
    is_same_point = (hits.instance == next_hits.instance) & (hits.primitive == next_hits.primitive)
    is_same_point &= (np.abs(hits.barycentric - next_hits.barycentric) < 5e-3).all(axis=-1)
    is_same_point &= (np.abs(pixels + 0.5 - np.divide(SIZE, 2)) <= np.divide(SIZE, 2)).all(axis=-1)
    is_hit = hits.instance >= 0
    assert np.count_nonzero((is_same_point == frame.flow_occlusion) & is_hit) <= 0.002 * is_hit.sum()
    assert np.abs(frame.flow[is_hit & ~frame.flow_occlusion]).max() > 1
    assert (frame.flow_occlusion & is_hit).sum() >= min_occluded_count
    is_background = ~is_hit & ~frame.flow_occlusion
    assert (next_hits.instance[is_background] < 0).all()


@pytest.mark.parametrize("lens_name", LENSES)
def test_flow_leads_to_the_same_surface_point(lens_name):
    assert_flow_tracks_surfaces(create_moving_scene(**LENSES[lens_name]), min_occluded_count=3)


def test_flow_is_correct_with_each_back_end(backend):
    assert_flow_tracks_surfaces(create_moving_scene(), min_occluded_count=30)


def test_warping_the_next_frame_reproduces_the_frame(any_material):
    scene = create_moving_scene()
    rows, columns = np.indices((128, 256)) * 2 * np.pi / 16
    scene.environment = tairt.Environment(0.5 + 0.2 * np.dstack([np.sin(rows), np.sin(columns), np.cos(columns)]))
    renderer = tairt.Renderer(scene, ARCH)
    frame = renderer.render(outputs=("color", "object", *FLOW))
    next_frame = renderer.render(outputs=("color", "object"), time=1 / 30)
    # Bilinear interpolation mixes objects at a silhouette.
    is_interior = np.abs(warp_image(next_frame.object[..., None], frame.flow)[..., 0] - frame.object) < 1e-6
    errors = np.abs(warp_image(next_frame.color, frame.flow) - frame.color).max(axis=-1)
    for object_id in (-1, 0, 1):
        is_compared = is_interior & ~frame.flow_occlusion & (frame.object == object_id)
        assert is_compared.sum() > 500
        assert errors[is_compared].mean() < 0.002
        assert np.abs(next_frame.color - frame.color).max(axis=-1)[is_compared].mean() > 0.04


def test_flow_follows_a_skin(tmp_path):
    builder = create_skinned_square()
    builder.add_animation(
        (1, "rotation", [0, 0.1], [make_z_rotation(0), make_z_rotation(90)]),
        (0, "translation", [0, 0.1], [[0, 0, 0], [0.5, 0, 1]]),
    )
    camera = create_camera((0.3, 0.7, 5))  # so that no ray hits the edge between the triangles
    scene = create_scene(tairt.load_model(builder.write_file(tmp_path), animation=0), camera=camera)
    assert_flow_tracks_surfaces(scene)


def test_flow_follows_a_morph_target_while_another_part_disappears(tmp_path):
    builder = GltfBuilder()
    mesh = builder.add_square(targets=[{"POSITION": builder.add_accessor([[0, 1, 0]] * 4)}])
    builder.add_node(mesh=builder.add_square(), translation=[-2, 0, 0])
    builder.add_node(mesh=mesh, translation=[2, 0, 0])
    builder.add_animation((0, "scale", [0, 1], [[1, 1, 1], [0, 0, 0]]), (1, "weights", [0, 1], [0, 0.5]))
    model = tairt.load_model(builder.write_file(tmp_path), animation=0)
    renderer = tairt.Renderer(create_scene(model, camera=create_front_camera(16, 8)), ARCH)
    frame = renderer.render(outputs=FLOW, next_time=1)
    assert_allclose(frame.flow[8, [4, 12]], [(np.nan, np.nan), (0, -1)], atol=1e-4)
    assert frame.flow_occlusion[8, [4, 12]].tolist() == [True, False]


@pytest.mark.parametrize("lens_name", LENSES)
def test_still_scene_has_no_flow_and_no_occlusion(lens_name):
    scene = create_moving_scene(**LENSES[lens_name])
    scene.add(tairt.Plane((0, -0.5, 0), (0.1, 1, 0)))
    scene.add(tairt.Points(np.random.default_rng(0).uniform(-1, 1, (50, 3)), 0.1))
    frame = tairt.Renderer(scene, ARCH).render(outputs=FLOW, next_time=0)
    has_ray = np.isfinite(frame.flow).all(axis=-1)
    assert has_ray.mean() > 0.9
    assert not frame.flow[has_ray].any()
    assert_array_equal(frame.flow_occlusion, ~has_ray)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-6, 0), (1e6, 0), (1, 4e6)])
def test_camera_flow_equals_the_projection_of_the_position(scale, offset):
    transform = tairt.translate((offset, 0, 0)) @ tairt.scale(scale)
    scene = create_scene((create_icosphere(), None, transform), (tairt.Plane((0, -1, 0)), None, transform))
    eyes = np.array([(0, 4, 3), (1, 3, 3)]) * scale + (offset, 0, 0)
    camera, next_camera = (create_camera(eye, (offset, 0, 0)) for eye in eyes)
    renderer = tairt.Renderer(scene, ARCH)
    frame = renderer.render(camera, outputs=("position", *FLOW), next_camera=next_camera)
    pixels = next_camera.project(frame.position)[0]
    assert_allclose(list_next_pixels(frame.flow), pixels, atol=1e-3)
    is_outside = (np.abs(pixels + 0.5 - np.divide(SIZE, 2)) > np.divide(SIZE, 2)).any(axis=-1)
    is_hidden = renderer.occluded(next_camera.eye, frame.position - next_camera.eye, 1 - 1e-4)
    assert is_hidden.sum() > 50
    assert np.count_nonzero(frame.flow_occlusion != (is_hidden | is_outside)) <= 2


@pytest.mark.parametrize(
    ("shape", "next_shape"),
    [
        (tairt.Sphere(), tairt.Sphere((0.25, 0, 0), 1.5)),
        (tairt.Points([(9, 9, 9), (0, 0, 0)], 1), tairt.Points([(9, 9, 9), (0.25, 0, 0)], [1, 1.5])),
        (create_square(), create_square().with_vertices(1.5 * create_square().vertices + (0.25, 0, 0))),
    ],
)
def test_next_edits_replace_a_shape_without_modifying_the_scene(shape, next_shape):
    scene = create_scene(shape, camera=create_front_camera(16, 4))
    (instance,) = scene.instances
    edits = {instance: {"shape": next_shape, "transform": tairt.translate((0, 0.5, 0))}}
    frame = tairt.Renderer(scene, ARCH).render(outputs=("object", "flow"), next_edits=edits)
    expected = 0.5 * (list_next_pixels(0 * frame.flow) - 7.5) + (1, -2)
    assert_allclose(frame.flow, np.where(frame.object[..., None] == 0, expected, 0), atol=1e-4)
    assert instance.shape is shape


def test_copies_keep_their_flow_when_an_earlier_instance_loses_one():
    scene = create_scene(camera=create_front_camera(3, 3))
    row = scene.add(tairt.Sphere(radius=0.4), transform=[tairt.translate((x, 1, 0)) for x in (-1, 0)])
    scene.add(tairt.Sphere(radius=0.4))
    edits = {row: {"transform": tairt.translate((1, 1, 0))}}
    flow = tairt.Renderer(scene, ARCH).render(outputs="flow", next_edits=edits).flow
    assert_allclose(flow[[0, 0, 1], [0, 1, 1], 0], [2, np.nan, 0], atol=1e-5)


def test_side_that_turns_away_is_occluded():
    scene = create_scene(create_square(), camera=create_front_camera(4, 1))
    renderer = tairt.Renderer(scene, ARCH)
    for matrix, expected in ((tairt.rotate(60), False), (tairt.rotate(120), True), (tairt.scale((-1, 1, 1)), False)):
        edits = {scene.instances[0]: {"transform": matrix}}
        assert (renderer.render(outputs="flow_occlusion", next_edits=edits).flow_occlusion == expected).all()


def test_point_behind_the_next_camera_has_no_flow():
    renderer = tairt.Renderer(create_scene((create_square(), None, tairt.scale(9)), camera=create_camera()), ARCH)
    frame = renderer.render(outputs=FLOW, next_camera=create_camera((0, 0, 5), (0, 0, 9)))
    assert np.isnan(frame.flow).all()
    assert frame.flow_occlusion.all()


def test_flow_crosses_the_seam_of_a_panorama_by_the_shorter_path():
    cameras = [create_camera((0, 0, 0), (x, 0, -1), projection="equirectangular") for x in (0, 1)]
    renderer = tairt.Renderer(create_scene(tairt.Sphere()), ARCH)
    frame = renderer.render(cameras[0], outputs=FLOW, next_camera=cameras[1])
    assert_allclose(frame.flow, np.broadcast_to((-SIZE[0] / 8, 0), frame.flow.shape), atol=5e-3)
    assert not frame.flow_occlusion.any()


def test_shape_with_other_faces_gives_nan_and_a_notice():
    scene = create_scene(create_icosphere(1))
    edits = {scene.instances[0]: {"shape": create_icosphere(2)}}
    with pytest.warns(tairt.Notice, match="flow is NaN on object 0"):
        assert np.isnan(tairt.Renderer(scene, ARCH).render(outputs="flow", next_edits=edits).flow[8, 8]).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outputs": "depth", "next_time": 1}, "need one of the outputs flow"),
        ({"next_time": "soon"}, "next_time"),
        ({"next_camera": "side"}, "next_camera"),
        ({"next_edits": [1]}, "next_edits: expected a dictionary"),
        ({"next_edits": {tairt.Instance(tairt.Sphere()): {}}}, "next_edits: this Instance is not in the scene"),
    ],
)
def test_invalid_next_frame_is_rejected(options, message):
    with pytest.raises(tairt.Error, match=message):
        tairt.Renderer(create_scene(tairt.Sphere()), ARCH).render(**{"outputs": "flow"} | options)
