"""Renders agree statistically with the reference images, on any back end and with any seed.

The environment variable TAIRT_TEST_SEED, an integer, selects other seeds.
To regenerate references: python -m tests.regression.update_references [SCENE ...]
"""

import copy
import os

import numpy as np
import pytest

import tairt
from tests.regression import scenes
from tests.regression.image_statistics import (
    REFERENCE_DIRECTORY,
    compare_images,
    estimate_image,
    get_reference_path,
    load_reference,
)
from tests.regression.scenes import INTEGRATORS, SCENE_FACTORIES
from tests.support.helpers import ARCH

RENDER_COUNT = 16
FIRST_SEED = RENDER_COUNT * int(os.environ.get("TAIRT_TEST_SEED", "0"))

for_each_integrator = pytest.mark.parametrize("integrator", INTEGRATORS)


def compare_with_reference(scene, scene_name, integrator):
    seeds = range(FIRST_SEED, FIRST_SEED + RENDER_COUNT)
    actual = estimate_image(tairt.Renderer(scene, ARCH), integrator, seeds)
    return compare_images(actual, load_reference(get_reference_path(scene_name, integrator)))


def copy_with_scaled_attribute(scene_object, attribute, factor):
    scaled_object = copy.copy(scene_object)
    setattr(scaled_object, attribute, getattr(scene_object, attribute) * factor)
    return scaled_object


@for_each_integrator
@pytest.mark.parametrize("scene_name", SCENE_FACTORIES)
def test_render_matches_reference(scene_name, integrator):
    assert compare_with_reference(SCENE_FACTORIES[scene_name](), scene_name, integrator) == {}


def test_reference_files_correspond_to_scenes():
    expected = {get_reference_path(name, integrator) for name in SCENE_FACTORIES for integrator in INTEGRATORS}
    assert set(REFERENCE_DIRECTORY.iterdir()) == expected


@for_each_integrator
@pytest.mark.parametrize("scene_name", ["lambert", "rough_metal", "smooth_glass"])
def test_albedo_error_of_3_percent_is_detected(scene_name, integrator):
    material = copy_with_scaled_attribute(scenes.UNTEXTURED_MATERIALS[scene_name], "color", 0.97)
    scene = scenes.create_material_scene(tairt.Sphere(), material, scenes.SURFACE_GROUP)
    assert "average" in compare_with_reference(scene, scene_name, integrator)


@for_each_integrator
@pytest.mark.parametrize(("scene_name", "attribute"), [("point_light", "intensity"), ("area_light", "radiance")])
def test_light_error_of_3_percent_is_detected(scene_name, attribute, integrator):
    scene = scenes.create_light_scene(copy_with_scaled_attribute(scenes.LIGHTS[scene_name], attribute, 1.03))
    assert {"pixels", "average"} <= compare_with_reference(scene, scene_name, integrator).keys()


@for_each_integrator
def test_image_shift_of_a_tenth_of_a_pixel_is_detected(integrator):
    scene = SCENE_FACTORIES["lambert"]()
    scene.instances[0].transform = tairt.translate((0.02, 0, 0))
    assert "pixels" in compare_with_reference(scene, "lambert", integrator)


def test_excess_noise_is_detected():
    reference = load_reference(get_reference_path("lambert", "path"))
    noisy_pixels = reference.pixels._replace(standard_deviation=3 * reference.pixels.standard_deviation)
    assert compare_images(reference._replace(pixels=noisy_pixels), reference).keys() == {"noise"}


def test_nan_pixel_is_detected():
    reference = load_reference(get_reference_path("lambert", "path"))
    actual = copy.deepcopy(reference)
    actual.pixels.mean[3, 4, 0] = np.nan
    assert compare_images(actual, reference).keys() == {"pixels"}
