import numpy as np
import pytest

import tairt
from tairt.studio.framing import fit_camera
from tests.support.helpers import create_cube, create_scene
from tests.support.sample_cameras import LENS_NAMES, create_lens_camera


@pytest.mark.parametrize("name", LENS_NAMES)
def test_fitted_cameras_and_views_show_the_whole_model(name):
    cube = create_cube()
    camera = create_lens_camera(name)
    for fitted in (fit_camera(camera, cube.vertices), *tairt.views(create_scene(cube, camera=camera), 5).values()):
        assert (fitted.model, fitted.K.tolist()) == (camera.model, camera.K.tolist())
        pixels, _ = fitted.project_points(cube.vertices)
        assert ((pixels > 0) & (pixels < camera.size)).all()
        assert np.ptp(pixels[:, 1]) > 0.15 * camera.size[1]  # at most 120 of the widest lens's 400 degrees
