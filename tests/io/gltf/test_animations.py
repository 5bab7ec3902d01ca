"""The clips of glTF files, their cameras and their lights, without rendering."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tairt
from tairt.io.gltf.contents import read_contents
from tests.support.gltf_builder import (
    SQUARE_VERTICES,
    GltfBuilder,
    create_skinned_square,
    get_vertices,
    make_z_rotation,
)
from tests.support.helpers import ASSETS

pytestmark = pytest.mark.filterwarnings("error::tairt.Notice")

VISIBLE_POINTER = "/nodes/{}/extensions/KHR_node_visibility/visible"
SLIDE = (0, "translation", [0, 1], [[0, 0, 0], [10, 0, 0]])


def create_animated_square(*channels, **node_properties):
    builder = GltfBuilder()
    target = {"POSITION": builder.add_accessor([[0, 0, 1]] * 4)}
    builder.add_node(mesh=builder.add_square(targets=[target, target]), **node_properties)
    builder.add_animation(*channels)
    return builder


def load_clip(builder, directory, **options):
    return tairt.load_model(builder.write_file(directory), **{"animation": 0} | options)


@pytest.mark.parametrize(
    ("interpolation", "values", "expected"),
    [
        ("STEP", [2, 6], [2, 2, 2, 6, 6]),
        ("LINEAR", [2, 6], [2, 2, 3, 6, 6]),
        # At t = 1/4 of 2 s, the Hermite basis is 27/32, 2 * 9/64, 5/32 and 2 * -3/64.
        ("CUBICSPLINE", [99, 2, 8, -16, 6, 99], [2, 2, 27 / 16 + 9 / 4 + 15 / 16 + 3 / 2, 6, 6]),
    ],
)
@pytest.mark.parametrize("path", ["translation", "weights"])
def test_sampler_interpolates_and_clamps(tmp_path, path, interpolation, values, expected):
    outputs = [[0, 0, value] for value in values] if path == "translation" else np.outer(values, [0.25, 0.75]).ravel()
    model = load_clip(create_animated_square((0, path, [1, 3], outputs, interpolation)), tmp_path)
    assert model.duration == 3
    assert_allclose([get_vertices(model.get_pose(time))[0, 2] for time in (0, 1, 1.5, 3, 9)], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("interpolation", "keys", "expected_degrees"),
    [
        ("LINEAR", [make_z_rotation(0), make_z_rotation(160)], 40),
        ("LINEAR", [make_z_rotation(0), make_z_rotation(280)], -20),
        ("LINEAR", [make_z_rotation(30), make_z_rotation(30)], 30),
        ("CUBICSPLINE", np.eye(4)[[0, 3, 0, 0, 2, 0]] * np.c_[[0, 1, 0, 0, 1, 0]], 2 * np.degrees(np.arctan2(5, 27))),
    ],
)
def test_rotation_takes_the_shorter_arc_and_has_no_scale(tmp_path, interpolation, keys, expected_degrees):
    model = load_clip(create_animated_square((0, "rotation", [0, 4], keys, interpolation)), tmp_path)
    assert_allclose(model.get_pose(1).parts[0].model_from_shape, tairt.rotate(expected_degrees, (0, 0, 1)), atol=1e-6)


def test_frame_times_reach_float32_keys_and_exclude_the_end(tmp_path):
    channel = (0, "translation", [0, 0.1, 82 / 24], [[0, 0, 0], [0, 0, 1], [0, 0, 2]], "STEP")
    scene = tairt.load(create_animated_square(channel).write_file(tmp_path), animation=0)
    scene.time = 3 / 30
    assert get_vertices(scene.instances[0])[0, 2] == 1
    assert scene.count_frames(24) == 82


def test_properties_without_a_channel_keep_their_values(tmp_path):
    channel = (0, "scale", [0, 1], [[1, 1, 1], [3, 3, 0]])
    model = load_clip(create_animated_square(channel, translation=[5, 0, 0], weights=[1, 0]), tmp_path)
    assert_allclose(get_vertices(model.get_pose(0.5)), SQUARE_VERTICES * 2 + (5, 0, 0.5))
    assert_allclose(get_vertices(model.get_pose(1)), SQUARE_VERTICES * 3 + (5, 0, 0))


def test_joint_channels_deform_a_skin_and_up_rotates_every_pose(tmp_path):
    builder = create_skinned_square()
    builder.add_animation((1, "rotation", [0, 1], [make_z_rotation(0), make_z_rotation(90)]))
    pose = load_clip(builder, tmp_path, up="-y").get_pose(1)
    assert_allclose(get_vertices(pose), [[-1, 1, 0], [1, 1, 0], [0, -2, 0], [0, 0, 0]], atol=1e-6)


def test_visibility_and_a_zero_scale_hide_parts_and_keep_their_materials(tmp_path):
    builder = create_animated_square(
        (0, VISIBLE_POINTER.format(0), [0, 1], [0, 1], "STEP"), (0, "scale", [1, 2], [[1, 1, 1], [0, 0, 0]])
    )
    scene = tairt.load(builder.write_file(tmp_path), animation=0)
    for time, expected_count in ((0, 0), (1, 1), (2, 0)):
        scene.time = time
        table = scene.flatten_instances()
        assert (len(table.shapes), len(table.materials)) == (expected_count, 1)


def test_material_channel_is_skipped_with_a_notice(tmp_path):
    builder = create_animated_square(SLIDE, (0, "/materials/0/alphaCutoff", [0, 2], [0, 1]))
    with pytest.warns(tairt.Notice, match="1 animation channel.* skipped.*/materials/0/alphaCutoff"):
        assert get_vertices(load_clip(builder, tmp_path).get_pose(1))[0, 0] == 9


@pytest.mark.parametrize(
    ("options", "expected_center"),
    [
        ({"animation": "clip"}, [10, 0, 0]),
        ({"animation": "clip", "loop": True}, [5, 0, 0]),
        ({"animation": "RISE"}, [0, 0, 3]),
        ({"animation": "1"}, [0, 0, 3]),
        ({"animation": "all"}, [10, 0, 3]),
    ],
)
def test_options_select_and_repeat_clips(tmp_path, options, expected_center):
    builder = create_animated_square(SLIDE)
    builder.add_animation((0, "weights", [0, 2], [0, 0, 2, 2]), name="Rise")
    assert_allclose(get_vertices(load_clip(builder, tmp_path, **options).get_pose(1.5)).mean(axis=0), expected_center)


@pytest.mark.parametrize(
    ("channel", "message"),
    [
        ((0, "scale", [1, 0], [[1, 1, 1]] * 2), "input: expected increasing times, got 0 after 1"),
        ((0, "scale", [0, 1], [[1, 1, 1]] * 2, "CUBICSPLINE"), "expected 6 elements for 2 CUBICSPLINE keys, got 2"),
        ((0, "scale", [0, 1], [[np.nan, 1, 1]] * 2), "NaN"),
        ((0, "scale", [0, 1], [[1, 1, 1]] * 2, "BEZIER"), "unknown interpolation 'BEZIER'"),
        ((-1, "scale", [0, 1], [[1, 1, 1]] * 2), r"nodes\[-1\] does not exist"),
    ],
)
def test_invalid_channel_is_an_error_with_its_location(tmp_path, channel, message):
    with pytest.raises(tairt.Error, match=rf"model.gltf: animations\[0\].channels\[1\]: .*{message}"):
        load_clip(create_animated_square(SLIDE, channel), tmp_path)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("wave.glb", {"animation": "Run"}, "unknown animation 'Run'; choose from Wave"),
        ("wave.glb", {"variant": "Red"}, "unknown variant 'Red'; none is defined"),
        ("wave.glb", {"camera": 0}, "unknown camera 0; none is defined"),
        ("wave.glb", {"lights": True}, "has no punctual light"),
        ("wave.glb", {"loop": True}, "loop: it requires animation"),
        ("horse.ply", {"animation": 0}, "animation applies only to glTF"),
        ("horse.ply", {"lights": True}, "lights applies only to glTF"),
    ],
)
def test_option_that_the_file_cannot_satisfy_is_an_error(name, options, message):
    with pytest.raises(tairt.Error, match=message):
        tairt.load(ASSETS / name, **options)


def test_model_plays_in_a_scene_under_its_instance_transform_but_a_pose_does_not(tmp_path):
    model = load_clip(create_animated_square(SLIDE), tmp_path)
    scene = tairt.Scene()
    scene.add(model, transform=tairt.scale(2))
    scene.add(model.get_pose(0.1))
    scene = pickle.loads(pickle.dumps(scene))
    scene.time = 0.5
    assert scene.length == 1
    assert_allclose(scene.flatten_instances().world_from_shape[:, 0, 3], [10, 1])


@pytest.mark.parametrize("has_turntable", [False, True])
def test_studio_frames_the_whole_clip_above_the_floor(tmp_path, has_turntable):
    channel = (0, "translation", [0, 0.5, 0.501, 0.502, 1], [[0, 0, 0], [0, 0, 0], [30, -20, 0], [0, 0, 0], [-9, 0, 0]])
    scene = tairt.load(create_animated_square(channel).write_file(tmp_path), animation=0, size=(100, 100))
    if has_turntable:
        tairt.turntable(scene, 30)
    for time in (0, 0.501, 1):
        scene.time = time
        pixels, _ = scene.camera.project(get_vertices(scene.instances[0]))
        assert ((pixels > 0) & (pixels < 99)).all()
    assert scene.floor.point[1] == pytest.approx(-21, abs=0.1)


def create_staged_square(*channels, intensity=2, emission=1):
    """Return a builder whose node 1, at z = 5, has the scale 3 and a camera and three lights as its children."""
    builder = create_animated_square(*channels)
    strength = {"KHR_materials_emissive_strength": {"emissiveStrength": emission}}
    material = builder.add_entry("materials", emissiveFactor=[1, 1, 1], extensions=strength)
    builder.document["meshes"][0]["primitives"][0]["material"] = material
    builder.add_node(translation=[0, 0, 5], scale=[3, 3, 3], children=[2, 3, 4, 5, 6])
    lens = {"yfov": np.pi / 2, "aspectRatio": 2, "znear": 0.1}
    builder.add_node(
        name="Front", camera=builder.add_entry("cameras", name="Lens", type="perspective", perspective=lens)
    )
    builder.add_node(camera=builder.add_entry("cameras", type="orthographic", orthographic={"xmag": 1, "ymag": 2}))
    spot = {"innerConeAngle": np.pi / 12, "outerConeAngle": np.pi / 6}
    lights = [{"type": kind, "intensity": intensity, "color": [1, 0.5, 0]} for kind in ("point", "spot", "directional")]
    lights[1] |= {"spot": spot, "name": "Spot"}
    builder.document["extensions"] = {"KHR_lights_punctual": {"lights": lights}}
    for index in range(3):
        builder.add_node(extensions={"KHR_lights_punctual": {"light": index}})
    return builder


def test_contents_list_the_names_that_the_options_accept(tmp_path):
    builder = create_staged_square(SLIDE)
    builder.add_animation((0, "scale", [0.1], [[1, 1, 1]]))
    contents = read_contents(builder.write_file(tmp_path))
    assert contents.animations == {"clip": 1, "clip (1)": 0.1}
    assert (contents.cameras, contents.lights) == (["Front", "1"], ["0", "Spot", "2"])


def test_cameras_and_lights_are_used_only_on_request():
    path = Path(__file__).parent / "cases" / "camera_light_animation.gltf"
    studio = tairt.load(path)
    assert [type(light) for light in studio.lights] == [tairt.AreaLight]
    assert (list(studio.cameras), studio.length) == (["camera"], 0)
    scene = tairt.load(path, camera=0, lights=True, animation=0)
    assert [light.intensity.tolist() for light in scene.lights] == [[1, 0, 0]]
    assert (scene.camera.eye.tolist(), scene.length, scene.environment, scene.floor) == ([0, 0, 5], 1, None, None)


@pytest.mark.parametrize(
    ("options", "expected_size", "expected_pixel"),
    [
        ({"camera": "Front"}, (1024, 512), (512 + 51.2, 256 - 51.2)),
        ({"camera": "Lens", "size": (10, 10)}, (10, 10), (6, 4)),
        ({"camera": 1}, (512, 1024), (512, 256)),
    ],
)
def test_camera_has_its_projection_and_ignores_its_scale(tmp_path, options, expected_size, expected_pixel):
    camera = tairt.load(create_staged_square(SLIDE).write_file(tmp_path), **options).camera
    assert camera.size == expected_size
    pixel, depth = camera.project((1, 1, 0))
    assert_allclose([*pixel + 0.5, depth], [*expected_pixel, 5])


def test_clipping_plane_that_cuts_the_model_gives_a_notice(tmp_path):
    builder = create_staged_square(SLIDE)
    builder.document["cameras"][0]["perspective"]["zfar"] = 4
    with pytest.warns(tairt.Notice, match="znear and zfar are ignored"):
        tairt.load(builder.write_file(tmp_path), camera=0)


def test_camera_inside_the_model_gets_ambient_light(tmp_path):
    builder = create_staged_square(SLIDE)
    builder.add_node(mesh=0, translation=[0, 0, 9])
    assert isinstance(tairt.load(builder.write_file(tmp_path), camera=0).lights[-1], tairt.AmbientLight)


def test_lights_and_camera_follow_their_nodes(tmp_path):
    quarter_turn = [0, np.sqrt(0.5), 0, np.sqrt(0.5)]
    builder = create_staged_square(
        (1, "translation", [0, 1], [[0, 0, 5], [5, 0, 0]]),
        (1, "rotation", [0, 1], [[0, 0, 0, 1], quarter_turn]),
        (0, VISIBLE_POINTER.format(4), [0, 1], [1, 0], "STEP"),
    )
    scene = tairt.load(builder.write_file(tmp_path), animation=0, camera=0, lights=True)
    point, spot, sun = scene.lights
    assert point.intensity.tolist() == spot.intensity.tolist() == sun.irradiance.tolist() == [2, 1, 0]
    assert_allclose([spot.inner_angle, spot.angle], [30, 60])
    scene.time = 1
    assert not point.intensity.any()
    assert_allclose([spot.position, scene.camera.eye], [[5, 0, 0]] * 2)
    assert_allclose([spot.direction, sun.direction, scene.camera.world_from_camera[:3, 2]], [[-1, 0, 0]] * 3, atol=1e-6)


def test_lights_in_photometric_units_are_dimmed_with_the_emission(tmp_path):
    path = create_staged_square(SLIDE, intensity=1e5, emission=1e6).write_file(tmp_path)
    with pytest.warns(tairt.Notice, match="intensities are divided by"):
        scene = tairt.load(path, lights=True)
    irradiance = scene.lights[2].irradiance[0]
    assert 2 < irradiance < 6
    assert scene.instances[0].parts[0].material.emission[0] == pytest.approx(10 * irradiance)


@pytest.mark.parametrize("interpolation", ["STEP", "LINEAR", "CUBICSPLINE"])
def test_nodes_with_their_own_key_times_are_one_channel_and_move_as_they_do_alone(tmp_path, interpolation):
    def load_nodes(seeds):
        builder = GltfBuilder()
        mesh = builder.add_square()
        channels = []
        for seed in seeds:
            rng = np.random.default_rng(seed)
            node = builder.add_node(mesh=mesh)
            times = (rng.integers(1, 5, 1 + seed).cumsum() / 10).tolist()
            value_count = len(times) * (3 if interpolation == "CUBICSPLINE" else 1)
            channels.append((node, "translation", times, rng.random((value_count, 3)), interpolation))
            channels.append((node, "rotation", times, rng.normal(size=(value_count, 4)), interpolation))
        builder.add_animation(*channels)
        return tairt.load_model(builder.write_file(tmp_path), animation=0)

    model = load_nodes(range(6))
    single_models = [load_nodes([seed]) for seed in range(6)]
    assert len(model.animation.clip.channels) == 2
    for time in (-1, 0.1, 0.3, 0.57, 9):
        expected = [single.get_pose(time).parts[0].model_from_shape for single in single_models]
        assert_allclose([part.model_from_shape for part in model.get_pose(time).parts], expected, atol=1e-12)
