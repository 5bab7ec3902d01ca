import numpy as np

import tairt
from tests.support.helpers import ARCH, create_cube, create_scene

OPTIONS = {"outputs": "flow", "format": "npz", "arch": ARCH}
CAMERAS = [tairt.Camera.look_at((x, 1, 6), (0, 0, 0), size=(32, 24)) for x in (0, 0.5, 1.5)]


def assert_flow_equals(path, expected):
    assert np.nanmax(np.abs(expected)) > 0.1
    with np.load(path) as layers:
        assert np.array_equal(layers["flow"], expected, equal_nan=True)


def test_flow_of_a_view_points_at_the_next_and_is_rendered_again_if_that_changes(tmp_path):
    scene = create_scene(create_cube())
    tairt.render_views(scene, tmp_path, CAMERAS[:2], **OPTIONS)
    assert tairt.render_views(scene, tmp_path, CAMERAS, **OPTIONS).reused == 1
    renderer = tairt.Renderer(scene, ARCH)
    for index, camera in enumerate(CAMERAS):
        expected = renderer.render(camera, outputs="flow", next_camera=CAMERAS[(index + 1) % 3]).flow
        assert_flow_equals(tmp_path / f"view_{index:04}.npz", expected)


def test_flow_of_a_movie_frame_follows_the_camera_the_transform_and_the_shape(tmp_path):
    cube = create_cube()
    scene = create_scene(cube)
    scene.duration = 0.1
    scene.animate(scene.instances[0], translation=lambda time: (3 * time, 0, 0))
    scene.animate(scene.instances[0], shape=lambda time: cube.with_vertices(cube.vertices * (1 + time)))
    scene.animate_camera(eye=lambda time: (time, 1, 6), target=(0, 0, 0), size=(32, 24))
    tairt.render_movie(scene, tmp_path, **OPTIONS)
    for index in range(3):
        expected = tairt.Renderer(scene, ARCH).render(time=index / 30, outputs="flow").flow
        assert_flow_equals(tmp_path / f"frame_{index:04}.npz", expected)
