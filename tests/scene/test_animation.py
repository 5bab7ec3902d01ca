import itertools
import pickle

import numpy as np
import pytest

import tairt
from tests.support.costs import count_executed_lines
from tests.support.helpers import create_front_camera, create_renderer, create_scene, create_square

KEY_TIMES = [0, 0.2, 1.5, 4]
KEY_VALUES = [1, 5, -2, 1]


def evaluate_transform(time, **curves):
    scene = create_scene(tairt.Sphere())
    scene.animate(scene.instances[0], **curves)
    scene.set_time(time)
    return scene.instances[0].transform


def create_batched_scene(interpolation, loop=False, instance_count=40):
    """Create a scene whose tracks have their own key times and counts, and are evaluated in two batches."""
    rng = np.random.default_rng(0)
    scene = tairt.Scene()

    def create_keyframes(lower, upper, *value_shape):
        key_count = rng.integers(3, 10)
        values = rng.uniform(lower, upper, (key_count, *value_shape))
        if loop:
            values[-1] = values[0]
        return tairt.Keyframes(rng.integers(1, 5, key_count).cumsum() / 10, values, interpolation, loop)

    for index in range(instance_count):
        instance = scene.add(tairt.Sphere(), transform=tairt.translate(rng.random(3)))
        scene.animate(
            instance,
            translation=create_keyframes(0, 1, 3),
            rotation=create_keyframes(-500, 500, *([4] if index % 2 else [])),
            scale=create_keyframes(1, 2) if index % 2 else 1 + index,
        )
    return scene


def test_step_and_linear_curves_are_constant_outside_their_keys():
    step = tairt.Keyframes(KEY_TIMES, KEY_VALUES, "step")
    linear = tairt.Keyframes(KEY_TIMES, KEY_VALUES, "linear")
    assert [step(time) for time in (-1, 0.19, 0.2, 9)] == [1, 1, 5, 1]
    assert [linear(time) for time in (-1, 0.1, 9)] == pytest.approx([1, 3, 1])


def test_cubic_loop_interpolates_nonuniform_keys_with_a_continuous_derivative():
    curve = tairt.Keyframes(KEY_TIMES, KEY_VALUES, "cubic", loop=True)
    step = 1e-6
    assert [curve(time) for time in KEY_TIMES] == pytest.approx(KEY_VALUES)
    for time in KEY_TIMES:
        left_slope = (curve(time) - curve(time - step)) / step
        right_slope = (curve(time + step) - curve(time)) / step
        assert right_slope == pytest.approx(left_slope, abs=1e-2)
    assert curve(0.7) == pytest.approx(curve(8.7))


def test_pose_applies_scale_then_rotation_then_translation():
    rotation = tairt.Keyframes({0: 0, 1: 360})
    matrix = evaluate_transform(0.25, rotation=rotation, scale=(1, 2, 3), translation=lambda time: (time, 0, 0))
    expected = tairt.translate((0.25, 0, 0)) @ tairt.rotate(90) @ tairt.scale((1, 2, 3))
    np.testing.assert_allclose(matrix, expected, atol=1e-12)


def test_slerp_has_constant_angular_velocity():
    keyframes = tairt.Keyframes([0, 1], [(90, 1, 0, 0), (120, 0, 1, 1)])
    rotations = [evaluate_transform(time, rotation=keyframes)[:3, :3] for time in np.linspace(0, 1, 5)]
    np.testing.assert_allclose(rotations[-1], tairt.rotate(120, (0, 1, 1))[:3, :3], atol=1e-12)
    increments = [current @ previous.T for previous, current in itertools.pairwise(rotations)]
    np.testing.assert_allclose(increments, [increments[0]] * 4, atol=1e-9)


def test_set_time_updates_cameras_lights_and_materials():
    material = tairt.Material()
    light = tairt.PointLight((0, 0, 0), 1)
    scene = create_scene((create_square(), material), light)
    scene.animate(material, color=tairt.Keyframes({0: "#000", 2: "#fff"}))
    scene.animate(light, position=lambda time: (time, time, time))
    eye = tairt.Keyframes({0: (0, 0, 2), 2: (0, 0, 4)})
    scene.animate_camera(eye=eye, target=(0, 0, 0), fov=tairt.Keyframes({0: 80, 2: 100}), size=(8, 8))
    scene.set_time(1)
    assert material.color[0] == pytest.approx(0.5)
    assert light.position[0] == 1
    assert scene.camera.eye[2] == 3
    assert scene.camera.K[0, 0] == pytest.approx(4)
    assert scene.length == 2


def test_cubic_overshoot_of_a_bounded_attribute_is_clamped():
    material = tairt.Material()
    keyframes = tairt.Keyframes([0, 1, 1.1, 3], [1, 1, 0, 0], "cubic")
    scene = tairt.Scene()
    scene.animate(material, roughness=keyframes)
    scene.set_time(0.5)
    assert keyframes(0.5) > 1
    assert material.roughness == 1


def test_motion_blur_gives_a_linear_alpha_ramp_and_unblurred_instance_ids(any_material):
    renderer = create_renderer(create_square(), camera=create_front_camera(8))
    renderer.scene.animate(renderer.scene.instances[0], translation=lambda time: (time - 2, 0, 0))
    renderer.scene.set_time(1)
    frame = renderer.render(shutter=2, samples=256, outputs="alpha,instance", pixel_filter="box")
    np.testing.assert_allclose(frame.alpha.mean(axis=0), 1 - (np.arange(8) + 0.5) / 8, atol=0.02)
    assert frame.instance[0].tolist() == [0] * 4 + [-1] * 4
    assert renderer.scene.time == 1


@pytest.mark.parametrize(
    ("operation", "message"),
    [
        (lambda: tairt.Keyframes([0, 0], [1, 2]), r"times: .* strictly increasing numbers, got \[0, 0\]"),
        (lambda: tairt.Keyframes([0, 1], [1]), "values: expected 2 values"),
        (
            lambda: evaluate_transform(0, translation=tairt.Keyframes([0, 1], [(0, 0, 0), (1, 0, 0)], loop=True)),
            "translation: with loop=True, the last value must equal the first",
        ),
        (lambda: evaluate_transform(1, scale=lambda time: 1 - time), "at 1 s: transform: the matrix is singular"),
        (lambda: evaluate_transform(0, rotate=3), "did you mean 'rotation'"),
    ],
)
def test_invalid_curve_raises_an_error_that_names_it(operation, message):
    with pytest.raises(tairt.Error, match=message):
        operation()


@pytest.mark.parametrize("interpolation", ["step", "linear", "cubic"])
@pytest.mark.parametrize("loop", [False, True])
def test_batched_tracks_match_individual_evaluation(interpolation, loop):
    scene = create_batched_scene(interpolation, loop)
    assert len(scene.get_playback().steps) == 2
    for time in (-1, 0.2, 0.7, 1.234, 5):
        scene.set_time(time)
        expected = [track.curve(time) for track in scene.tracks]
        np.testing.assert_allclose([instance.transform for instance in scene.instances], expected, atol=1e-12)


def test_second_animate_call_extends_the_pose():
    scene = tairt.Scene()
    instance = scene.add(tairt.Sphere(), transform=tairt.translate((0, 1, 0)))
    scene.animate(instance, translation=tairt.Keyframes([0, 1], [(1, 0, 0), (5, 0, 0)]))
    scene.animate(instance, scale=tairt.Keyframes([0, 1], [1, 2]))
    scene.time = 1
    np.testing.assert_allclose(instance.transform[:3], [[2, 0, 0, 5], [0, 2, 0, 2], [0, 0, 2, 0]])


def test_pickled_scene_has_the_same_animation():
    scene = create_batched_scene("cubic")
    material = tairt.Material()
    stack = scene.add(tairt.Sphere(), material)
    scene.animate(stack, translation=tairt.Keyframes([0, 1], np.arange(12).reshape(2, 2, 3)), rotation=30)
    scene.animate(material, roughness=tairt.Keyframes([0, 1], [0, 1], "cubic"), metallic=0.5)
    scene.animate_camera(eye=tairt.Keyframes([0, 1], [(0, 0, 5), (5, 0, 5)]), target=(0, 0, 0))
    scene.resize((6, 4))
    scene.set_time(0.1)

    restored = pickle.loads(pickle.dumps(scene))
    assert restored.time == 0.1
    scene.set_time(0.5)
    restored.set_time(0.5)
    np.testing.assert_array_equal(
        restored.flatten_instances().world_from_shape, scene.flatten_instances().world_from_shape
    )
    assert restored.instances[-1].material.roughness == pytest.approx(0.5)
    assert restored.camera.eye.tolist() == [2.5, 0, 5]
    assert restored.camera.size == (6, 4)


def test_batches_accept_single_keys_and_step_values_of_mixed_shapes():
    scene = tairt.Scene()
    for index in range(20):
        scale = tairt.Keyframes([0, 1], [1, (1, 2, 3)], "step") if index % 2 else tairt.Keyframes([index], [2], "cubic")
        scene.animate(scene.add(tairt.Sphere()), scale=scale, rotation=tairt.Keyframes([index], [90]))
    scene.set_time(2)
    for index, instance in enumerate(scene.instances):
        expected = tairt.rotate(90) @ tairt.scale((1, 2, 3) if index % 2 else 2)
        np.testing.assert_allclose(instance.transform, expected, atol=1e-12)


def test_removal_cost_does_not_depend_on_the_number_of_tracks():
    def count_removal_lines(instance_count):
        scene = create_batched_scene("linear", instance_count=instance_count)
        removed, *remaining = scene.instances
        line_count = count_executed_lines(lambda: scene.remove(removed))
        transform = removed.transform
        scene.set_time(1)
        assert removed.transform is transform
        assert [track.target for track in scene.tracks] == remaining
        return line_count

    assert count_removal_lines(50) == count_removal_lines(5)


def test_functions_are_batched_and_may_return_different_shapes():
    scene = tairt.Scene()
    for index in range(10):
        scene.animate(
            scene.add(tairt.Sphere()),
            translation=lambda time, index=index: (index, time, 0 if time < 5 else np.nan),
            rotation=lambda time, index=index: index * time,
            scale=lambda time, index=index: (1, 2, 3) if index < time - 1 else 2,
        )
    assert len(scene.get_playback().steps) == 1
    for time in (1, 4):
        scene.set_time(time)
        expected = [track.curve(time) for track in scene.tracks]
        np.testing.assert_allclose([instance.transform for instance in scene.instances], expected, atol=1e-12)
    with pytest.raises(tairt.Error, match="at 5 s: translation: NaN"):
        scene.set_time(5)
