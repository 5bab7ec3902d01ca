"""The floor's shadows in a panorama, which has no border to fade toward."""

import tairt
from tests.support.helpers import ARCH, create_scene


def test_shadow_does_not_fade_at_the_seam_of_an_animated_panorama():
    scene = create_scene(tairt.Sphere((0, 1, 2), 0.5), tairt.DirectionalLight((0, -1, 0), 9), environment=1)
    scene.floor = tairt.Floor((0, 0, 0), radius=50)
    scene.animate_camera(eye=lambda time: (time, 2, 0), target=(0, 2, -1), projection="equirectangular", size=(128, 64))
    alpha = tairt.Renderer(scene, ARCH).render(transparent=True).alpha
    assert 0.7 < alpha[48, 0] == alpha[48, -1] < 0.8
