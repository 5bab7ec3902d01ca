"""The denoiser, on synthetic films whose expected image is exact, and on rendered scenes."""

import numpy as np
import pytest

import tairt
from tairt.device.backend import BACKEND_CONFIGS
from tairt.device.runtime import start_runtime
from tairt.rendering.denoising import tiles
from tairt.rendering.denoising.denoiser import denoise_film
from tairt.rendering.denoising.network import TAP_SPACINGS
from tairt.rendering.film import MAX_RADIANCE, DenoiserFeatures, Film
from tests.support.helpers import ARCH, create_icosphere, create_renderer, create_square

SIZE = (70, 45)  # no multiple of a run or of a cell


def create_samples(sample_count, size=SIZE, noise=0.7, square_size=3):
    """Return the samples (N, H, W, C) of a checkered wall with a shadow's edge, and the expected color (H, W, 3)."""
    y, x = np.indices(size[::-1])[..., None]
    albedo = np.where((x // square_size + y // square_size) % 2, (0.8, 0.6, 0.3), (0.2, 0.3, 0.4))
    expected = albedo * np.where(x < 30, 0.2, 1)
    ones = np.ones((sample_count, *x.shape))
    factors = np.random.default_rng(0).gamma(noise**-2, noise**2, ones.shape) if noise else ones
    samples = {"foreground": expected * factors, "albedo": albedo * ones, "normal": (0, 0, 1) * ones}
    return samples | {"depth": 5 * ones, "coverage": ones, "alpha": ones.copy()}, expected


def denoise_samples(samples, background=0):
    """Return the denoised color and alpha of the film that has accumulated `samples`."""
    sample_count, height, width, _ = samples["alpha"].shape
    means = {name: values.mean(axis=0).reshape(height * width, -1).squeeze() for name, values in samples.items()}
    moments = {f"squared_{name}": (name, name) for name in ("foreground", "alpha", "albedo", "normal")}
    for name, (first, second) in (moments | {"foreground_dot_albedo": ("foreground", "albedo")}).items():
        means[name] = (samples[first] * samples[second]).sum(axis=3).mean(axis=0).ravel()
    alpha = np.reshape(means.pop("alpha"), (-1, 1))
    color = means["foreground"] + (1 - alpha) * np.ones(3) * background
    features = DenoiserFeatures.pack(height * width, background_radiance=background, **means)
    camera = tairt.Camera.look_at((0, 0, 5), (0, 0, 0), size=(width, height), ortho_height=height / 20)
    runtime = start_runtime(ARCH)

    def run_denoiser():
        arrays = (color.astype(np.float32), alpha.astype(np.float32), features.view(np.float32))
        film = Film(*map(runtime.memory.upload_array, arrays), *Film.allocate(runtime.memory, camera, False)[3:])
        return [runtime.memory.download_array(item) for item in denoise_film(runtime, film, camera, sample_count)]

    denoised_color, denoised_alpha = runtime.call(run_denoiser)
    return denoised_color.reshape(height, width, 3), denoised_alpha.reshape(height, width)


def compute_rms_error(image, expected):
    return np.sqrt(np.mean((image - expected) ** 2))


@pytest.mark.parametrize("sample_count", [1, 2, 3, 7, 16])
def test_error_falls_and_the_mean_is_conserved(sample_count):
    samples, expected = create_samples(sample_count)
    noisy = samples["foreground"].mean(axis=0)
    color, alpha = denoise_samples(samples)
    assert compute_rms_error(color, expected) < 0.4 * compute_rms_error(noisy, expected)
    np.testing.assert_allclose(color.mean(axis=(0, 1)), noisy.mean(axis=(0, 1)), rtol=1e-4)
    assert (alpha == 1).all()


def test_error_converges_to_zero_below_the_noisy_error():
    errors = []
    for sample_count, noise in ((4, 0.7), (64, 0.7), (256, 0.1), (256, 0.01)):
        samples, expected = create_samples(sample_count, noise=noise)
        errors.append(compute_rms_error(denoise_samples(samples)[0], expected))
        assert errors[-1] < compute_rms_error(samples["foreground"].mean(axis=0), expected)
    assert errors == sorted(errors, reverse=True)


def test_pixels_without_variance_are_exact():
    samples, expected = create_samples(16)
    samples["foreground"][:, :20] = expected[:20]
    for values in samples.values():
        values[:, :, 50:] = 0
    color, alpha = denoise_samples(samples, background=1)
    np.testing.assert_array_equal(color[:20, :50], expected[:20, :50].astype(np.float32))
    assert (color[:, 50:] == 1).all() and (alpha[:, 50:] == 0).all() and (alpha[:, :50] == 1).all()


def test_opaque_shape_keeps_an_alpha_of_one_inside_its_silhouette():
    samples, _ = create_samples(16)
    is_hit = np.arange(SIZE[0])[:, None] + 3 * np.random.default_rng(1).random(samples["alpha"].shape) < 50
    _, alpha = denoise_samples({name: values * is_hit for name, values in samples.items()})
    assert (alpha[:, :47] == 1).all() and (alpha[:, 50:] == 0).all()


@pytest.mark.parametrize("radiance", [1e3, MAX_RADIANCE])
def test_firefly_is_spread_with_its_energy(radiance):
    samples, _ = create_samples(16)
    samples["foreground"][0, 22, 45] = radiance
    color, _ = denoise_samples(samples)
    assert color.min() >= 0 and color.max() < 0.05 * radiance / 16
    assert color.mean() == pytest.approx(samples["foreground"].mean(), rel=1e-3)


def test_noisy_highlight_does_not_leak_onto_another_surface():
    samples, _ = create_samples(8, noise=0.02, square_size=35)
    baseline, _ = denoise_samples(samples)
    samples["foreground"][0, 10:30:3, 28:32] = 500
    color, _ = denoise_samples(samples)
    assert np.abs(color - baseline)[:35, 38:].max() < 0.02


@pytest.mark.parametrize("opacity", [0.1, 0.4, 0.9])
def test_stochastic_coverage_is_denoised_in_color_and_alpha(opacity):
    samples, expected = create_samples(16, noise=0, square_size=24)
    strata = np.arange(16).reshape(-1, 1, 1, 1)
    is_hit = (strata + np.random.default_rng(1).random(samples["alpha"].shape)) / 16 < opacity
    samples = {name: values * is_hit for name, values in samples.items()}
    color, alpha = denoise_samples(samples)
    assert compute_rms_error(alpha, opacity) < 0.9 * compute_rms_error(is_hit.mean(axis=0), opacity)
    noisy_error = compute_rms_error(samples["foreground"].mean(axis=0), opacity * expected)
    assert compute_rms_error(color, opacity * expected) < 0.7 * noisy_error
    np.testing.assert_allclose(denoise_samples(samples, background=1)[0], color + 1 - alpha[..., None], atol=1e-5)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_result_is_proportional_to_the_radiance(scale):
    samples, _ = create_samples(4)
    scaled_color, _ = denoise_samples(samples | {"foreground": scale * samples["foreground"]})
    np.testing.assert_allclose(scaled_color / scale, denoise_samples(samples)[0], rtol=1e-3)


@pytest.mark.parametrize("size", [(1, 1), (1, 40), (40, 1), (2, 3), (1100, 3), (3, 600)])
def test_any_image_size_conserves_the_mean(size):
    samples, _ = create_samples(2, size)
    assert denoise_samples(samples)[0].mean() == pytest.approx(samples["foreground"].mean(), rel=1e-3)


def test_tiles_have_no_seams(monkeypatch):
    assert max(TAP_SPACINGS) <= tiles.BORDER_WIDTH
    samples, _ = create_samples(4, (150, 140))
    expected, _ = denoise_samples(samples)
    monkeypatch.setattr(tiles, "MAX_OUTPUT_SIZE", (64, 64))
    np.testing.assert_allclose(denoise_samples(samples)[0], expected, rtol=2e-3)


@pytest.mark.skipif(ARCH != "cpu", reason="only the CPU can run both configurations")
def test_back_ends_agree(monkeypatch):
    samples, _ = create_samples(16)
    expected, _ = denoise_samples(samples)
    monkeypatch.setattr(start_runtime(ARCH), "backend", BACKEND_CONFIGS["cuda"])
    np.testing.assert_allclose(denoise_samples(samples)[0], expected, rtol=1e-4)


def create_mirror_renderer(scale=1):
    """Return a renderer whose image is a mirror. It shows a textured wall, in which a sphere occludes some light."""
    texture = tairt.Texture(0.1 + 0.8 * np.random.default_rng(0).random((24, 24, 3)), filter="nearest")
    items = [
        (create_square(), tairt.Material(color=1, metallic=1, roughness=0), tairt.rotate(45) @ tairt.scale(1.6)),
        (create_square(), tairt.Material(texture=texture), tairt.translate((3, 0, 0)) @ tairt.rotate(-90)),
        (create_icosphere(), tairt.Material(color=0.1), tairt.translate((2, 2.1, 0))),
    ]
    camera = tairt.Camera.look_at((0, 0, 5 * scale), (0, 0, 0), size=(48, 48), ortho_height=1.9 * scale)
    items = [(shape, material, tairt.scale(scale) @ transform) for shape, material, transform in items]
    return create_renderer(*items, camera=camera, environment=1)


def test_texture_in_a_mirror_stays_sharp(any_material):
    renderer = create_mirror_renderer()
    reference = renderer.render(integrator="path", samples=128, denoise=False, seed=1).color
    noisy, denoised = (renderer.render(integrator="path", samples=8, denoise=flag).color for flag in (False, True))
    assert compute_rms_error(denoised, reference) < 0.8 * compute_rms_error(noisy, reference)
    assert np.diff(denoised, axis=1).std() == pytest.approx(np.diff(reference, axis=1).std(), rel=0.08)


@pytest.mark.parametrize("scale", [2.0**-20, 2.0**20])
def test_result_is_independent_of_the_scene_scale(any_material, scale):
    images = [create_mirror_renderer(k).render(integrator="path", samples=4, denoise=True).color for k in (1, scale)]
    assert compute_rms_error(*images) < 1e-3
