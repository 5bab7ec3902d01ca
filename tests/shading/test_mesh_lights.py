"""A light sample of an emissive surface has the radiance that a ray finds there."""

import numpy as np
import pytest

import tairt
from tairt.scene.instance import Part
from tests.support.helpers import create_renderer, create_square

pytestmark = pytest.mark.usefixtures("any_material")
HALVES = np.array([[0.2, 0.6]])


def compute_irradiance(mesh, **options):
    """Return the mean radiance of a white floor below the small emitter `mesh`, which the camera does not see.

    It is always partly covered, so that all cases share one kernel variant.
    """
    emitter = (mesh, tairt.Material(0, emission=100, specular=0, opacity=0.5, **options), tairt.scale(0.1))
    floor = (tairt.Plane((0, 0, -2), (0, 0, 1)), tairt.Material(1, specular=0))
    camera = tairt.Camera.look_at((0, 0, -1), (0, 0, -2), size=(8, 8), ortho_height=0.01)
    frame = create_renderer(emitter, floor, camera=camera).render(
        integrator="path", samples=16, max_bounces=1, denoise=False
    )
    return frame.color.mean()


@pytest.mark.parametrize(
    ("mesh_options", "material_options", "factor"),
    [
        ({"extra_uvs": [[(0.75, 0.5)] * 4]}, {"emission_texture": tairt.Texture(HALVES, uv_set=1)}, 0.6),
        ({}, {"emission_texture": tairt.Texture(HALVES, transform=[[0, 0, 0.25], [0, 1, 0]])}, 0.2),
        ({"opacity": [0.5] * 4}, {}, 0.5),
        ({}, {"clearcoat": 1, "clearcoat_texture": [[0.5]]}, 0.98),
    ],
)
def test_emission_is_scaled_by_textures_opacity_and_clearcoat(mesh_options, material_options, factor):
    actual = compute_irradiance(create_square(**mesh_options), **material_options)
    np.testing.assert_allclose(actual, factor * compute_irradiance(create_square()), rtol=0.005)


def test_emitter_in_connected_parts_equals_one_mesh():
    square = create_square()
    parts = [Part(tairt.Mesh(square.vertices, [face]), None, np.eye(4)) for face in square.faces]
    np.testing.assert_allclose(compute_irradiance(tairt.Model(tuple(parts))), compute_irradiance(square), rtol=0.005)
