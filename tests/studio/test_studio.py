import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import tairt
from tests.support.helpers import ARCH, ASSETS, create_icosphere, create_square


def create_studio_renderer(model, **options):
    return tairt.Renderer(tairt.in_studio(model, size=(96, 96), **options), ARCH)


def get_border_pixels(image):
    return np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])


def compute_relative_mse(image, reference):
    return ((image - reference) ** 2 / (reference**2 + 0.01)).mean()


@pytest.mark.parametrize("integrator", ["path", "whitted"])
def test_model_is_framed_lit_and_shadowed_on_white_at_any_scale_and_offset(integrator):
    horse = tairt.load_mesh(ASSETS / "horse.ply")

    def render_horse(scale, offset):
        renderer = create_studio_renderer(horse.with_vertices(horse.vertices * scale + offset), integrator=integrator)
        return renderer.render(outputs="color,instance")

    frame = render_horse(1, 0)
    image = frame.image()
    is_model = frame.instance == 0
    assert (get_border_pixels(image) == 255).all()
    assert 0.75 < is_model.any(axis=1).mean() < 0.9
    assert 90 < image[is_model].mean() < 220
    shadow_pixel_count = (frame.alpha[-20:][~is_model[-20:]] > 0.1).sum()
    assert shadow_pixel_count > 20
    assert set(frame.instance.ravel()) == {-1, 0}
    for scale, offset in ((1e-5, 0), (30, (5e5, 0, 4e6))):
        assert np.abs(render_horse(scale, offset).image().astype(int) - image).mean() < 0.3


def test_transparent_image_composited_over_white_equals_the_opaque_image():
    renderer = create_studio_renderer(create_icosphere(3, smooth=True))
    opaque = renderer.render()
    transparent = renderer.render(transparent=True)
    np.testing.assert_allclose(transparent.color + 1 - transparent.alpha[..., None], opaque.color, atol=1e-4)
    rgba = transparent.image()
    is_edge = (transparent.alpha > 0.2) & (transparent.alpha < 0.8)
    assert (get_border_pixels(rgba)[:, 3] == 0).all()
    assert rgba[:40][is_edge[:40]][:, 2].max() < 200  # The edge has no white fringe.


@pytest.mark.parametrize("elevation", [3, 18, 80])
def test_floor_shadow_fades_out_without_an_edge(elevation):
    renderer = create_studio_renderer(create_icosphere(), view=(25, elevation))
    frame = renderer.render(samples=64, outputs="color,instance")
    assert (get_border_pixels(frame.alpha) < 1 / 255).all()
    # Where the shadow is faint, it changes by no more than a few 8-bit levels between pixels.
    is_near_model = sliding_window_view(np.pad(frame.instance == 0, 4), (9, 9)).any(axis=(2, 3))
    is_faint = sliding_window_view(np.pad(frame.alpha, 1) < 1 / 255, (3, 3)).any(axis=(2, 3)) & ~is_near_model
    assert frame.alpha[~is_near_model].max() > 0.03
    assert frame.alpha[is_faint].max() < 0.03


def test_hollow_glass_is_not_dark():
    outer = create_icosphere(3)
    shell = tairt.Mesh(
        np.concatenate([outer.vertices, 0.9 * outer.vertices]),
        np.concatenate([outer.faces, outer.faces[:, ::-1] + len(outer.vertices)]),
    )
    renderer = create_studio_renderer(shell, material="glass", color=1)
    default, shallow, deep = (renderer.render(denoise=False, max_bounces=count).color.mean() for count in (None, 8, 64))
    assert deep - default < 0.2 * (deep - shallow)
    assert tairt.in_studio(shell, material="thin-glass").settings.max_bounces == tairt.Settings().max_bounces


def test_background_is_independent_of_exposure_and_tone_mapping():
    frame = create_studio_renderer(create_icosphere()).render(background="#336699", exposure=1.5, curve="filmic")
    assert (get_border_pixels(frame.image()) == (0x33, 0x66, 0x99)).all()


def test_up_rotates_the_studio_and_keeps_the_model_coordinates():
    y_up_horse = tairt.load_mesh(ASSETS / "horse.ply")
    z_up_horse = y_up_horse.with_vertices(y_up_horse.vertices[:, [0, 2, 1]] * (1, -1, 1))
    y_up_frame = create_studio_renderer(y_up_horse).render(outputs="color,position")
    z_up_frame = create_studio_renderer(z_up_horse, up="z").render(outputs="color,position")
    assert np.abs(y_up_frame.image().astype(int) - z_up_frame.image()).mean() < 1
    np.testing.assert_allclose(z_up_frame.position[50, 48, 2], y_up_frame.position[50, 48, 1], atol=1e-4)


SUBPIXEL_DETAIL = pytest.mark.xfail(strict=True, reason="at this size, most detail is smaller than a pixel")


@pytest.mark.parametrize(
    ("image_size", "environment"), [(192, None), pytest.param(96, ASSETS / "studio.exr", marks=SUBPIXEL_DETAIL)]
)
def test_16_denoised_samples_beat_64_raw_samples_inside_the_model_and_32_overall(image_size, environment):
    """On the silhouette, stratified samples converge faster than any filter."""
    scene = tairt.load(ASSETS / "bunny.ply", size=(image_size, image_size), environment=environment)
    renderer = tairt.Renderer(scene, ARCH)
    reference = renderer.render(samples=512, denoise=False, seed=9).color
    denoised = renderer.render(samples=16, denoise=True).color
    is_model = renderer.render(outputs="instance").instance == 0
    is_inside = sliding_window_view(np.pad(is_model, 2), (5, 5)).all(axis=(2, 3))
    for sample_count, mask in ((64, is_inside), (32, np.ones_like(is_inside))):
        raw = renderer.render(samples=sample_count, denoise=False).color
        assert compute_relative_mse(denoised[mask], reference[mask]) < compute_relative_mse(raw[mask], reference[mask])


def test_denoiser_preserves_texture_gradients(any_material):
    material = tairt.Material(texture=np.random.default_rng(0).random((40, 40, 3)), specular=0)
    renderer = create_studio_renderer(create_square(), material=material, view=(0, 0))

    def render_gradients(samples, denoise):
        return np.diff(renderer.render(samples=samples, denoise=denoise, seed=samples).color[24:72, 24:72], axis=1)

    denoised = render_gradients(16, denoise=True)
    raw = render_gradients(16, denoise=False)
    reference = render_gradients(256, denoise=False)
    assert denoised.std() == pytest.approx(reference.std(), rel=0.03)
    assert np.abs(denoised - reference).mean() < 0.6 * np.abs(raw - reference).mean()


def test_environment_image_is_auto_exposed_at_any_scale():
    radiance = np.random.default_rng(0).random((8, 16, 3))
    dim = create_studio_renderer(create_icosphere(), environment=radiance * 1e-3, color=1).render().color
    bright = create_studio_renderer(create_icosphere(), environment=radiance * 1e3, color=1).render().color
    np.testing.assert_allclose(dim, bright, atol=0.02)
    assert 0.6 < dim[30:50, 40:56].mean() < 1


@pytest.mark.parametrize("shape", [tairt.Points(np.eye(3)), tairt.Sphere()])
def test_wireframe_without_faces_gives_a_notice(shape):
    with pytest.warns(tairt.Notice, match="wireframe=1 has no effect: the model has no faces"):
        tairt.in_studio(shape, wireframe=1)


@pytest.mark.filterwarnings("error")
def test_color_and_wireframe_are_set_on_a_copy_of_the_material():
    material = tairt.Phong()
    scene = tairt.in_studio(create_square(), material=material, color=0.25, wireframe=2)
    assigned = scene.instances[0].parts[0].material
    assert (assigned.diffuse[0], assigned.wireframe) == (0.25, 2)
    assert (material.diffuse[0], material.wireframe) == (0.8, 0)


def test_edit_of_a_demo_material_leaves_the_presets():
    tairt.demo().instances[0].parts[0].material.roughness = 1
    assert tairt.in_studio(tairt.Sphere(), material="metal").instances[0].parts[0].material.roughness == 0.28


@pytest.mark.parametrize("preset", [None, "unlit"])
def test_opacity_multiplies_a_copy_of_each_material_and_keeps_cutouts(preset):
    cutout = tairt.Material(texture=np.full((1, 1, 4), 0.25), alpha_cutoff=0.5, opacity=0.8)
    model = tairt.Model(tairt.Instance(tairt.Sphere()).parts).with_materials(lambda *_: cutout)
    material = tairt.in_studio(model, material=preset, opacity=0.5).instances[0].parts[0].material
    assert (material.opacity, material.alpha_cutoff, material.opacity_texture) == (0.4, 0, cutout.texture)
    assert cutout.opacity == 0.8
