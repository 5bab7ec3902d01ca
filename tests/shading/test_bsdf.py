"""The BSDF on its own: chi-square tests, furnace tests, and its values against the formulas of Khronos's extensions."""

import numpy as np
import pytest

from tairt import Material, Phong
from tests.support.bsdf_probe import BsdfProbe, create_direction
from tests.support.chi_square import assert_chi_square_fit, generate_uniform_samples

SAMPLE_COUNT = 40_000
LATTICE_SIZE = 4096
LATTICE = (np.arange(LATTICE_SIZE)[:, None] + 0.5) * [1 / LATTICE_SIZE, 0.6180339887, 0.4142135624] % 1
WATER = Material(transmission=1, roughness=0, ior=1.33)
TILTED_NORMAL = create_direction(0.9, 100)
BLACK = {"color": 0, "specular": 0}
UP = np.array([0, 0, 1.0])


@pytest.fixture(scope="module", autouse=True)
def release_albedo_tables():
    yield
    BsdfProbe.previous_table = None


def compute_albedo(probe, wo, eta=1):
    """Return the fraction (3,) of the power from `wo` that is scattered. eta: the relative index of a refraction."""
    wi, weight, _ = probe.sample(wo, LATTICE)
    assert np.isfinite(wi).all() and np.isfinite(weight).all() and weight.min() >= 0
    return (weight * np.where((wi[:, 2:] < 0) & (eta != 1), eta**2, 1)).mean(axis=0, dtype=np.float64)


def compute_albedos(material, exterior=None, cosines=(1, 0.7, 0.3, 0.1), azimuth=50):
    """Return the albedos (N, 3) at `cosines`, from the front and from the back."""
    probe = BsdfProbe(material, exterior)
    eta = 1 if getattr(material, "thin", False) else material.ior / (exterior.ior if exterior else 1)
    return np.array(
        [
            compute_albedo(probe, create_direction(side * cosine, azimuth), eta**side)
            for cosine in cosines
            for side in (1, -1)
        ]
    )


SAMPLED_MATERIALS = {
    "lambert": Material(specular=0),
    "coat": Material(color=0.1, roughness=0.45),
    "metal": Material(metallic=1, roughness=0.5),
    "roughest metal": Material(metallic=1, roughness=1),
    "rough glass": Material(transmission=1, roughness=0.7),
    "blend": Material(metallic=0.3, transmission=0.5, roughness=0.8),
    "phong": Phong(diffuse=0.3, specular=0.6, exponent=20),
    "specular color": Material(color=0.2, specular_color=(12, 4, 0), specular=0.8),
    "glass with a specular color": Material(transmission=1, roughness=0.7, specular_color=(8, 4, 0), specular=0.7),
    "thin glass": Material(transmission=1, thin=True, roughness=0.5),
    "sheen": Material(color=0.1, sheen_color=(1, 0.5, 0.2), sheen_roughness=0.8),
    "clearcoat": Material(color=0.03, specular=0, clearcoat=1, clearcoat_roughness=0.5),
    "clearcoat on glass": Material(transmission=1, roughness=0.7, clearcoat=1, clearcoat_roughness=0.6),
    "anisotropy": Material(metallic=1, roughness=0.4, anisotropy=0.7),
    "anisotropic thin glass": Material(transmission=1, thin=True, roughness=0.45, anisotropy=0.7),
    "anisotropic glass": Material(transmission=1, roughness=0.7, anisotropy=0.7),
    "smooth clearcoat on sheen": Material(color=0.2, clearcoat=1, sheen_color=1, sheen_roughness=0.5),
}


@pytest.mark.parametrize("cos_theta_o", [0.9, 0.25, -0.8])
@pytest.mark.parametrize("name", SAMPLED_MATERIALS)
def test_samples_match_pdf(name, cos_theta_o):
    probe = BsdfProbe(SAMPLED_MATERIALS[name], clearcoat_normal=TILTED_NORMAL)
    wo = create_direction(cos_theta_o, 35)
    wi, weight, pdf = probe.sample(wo, generate_uniform_samples(SAMPLE_COUNT))
    is_valid = (pdf > 0) & weight.any(axis=1)
    assert_chi_square_fit(wi[is_valid], lambda grid: probe.evaluate(wo, grid).pdf, SAMPLE_COUNT)


WHITE_PARAMETERS = {
    "coat": {},
    "metal": {"metallic": 1},
    "specular color": {"specular_color": 12, "specular": 0.8},
    "sheen": {"sheen_color": 1},
    "clearcoat": {"clearcoat": 1},
    "anisotropic metal": {"metallic": 1, "anisotropy": 0.8},
    "anisotropic coat": {"anisotropy": 0.5, "specular_color": 8},
    "anisotropic glass": {"transmission": 1, "anisotropy": 0.6},
    "glass": {"transmission": 1},
    "diamond": {"transmission": 1, "ior": 2.42},
    "glass without reflection": {"transmission": 1, "specular": 0},
    "glass with a specular color": {"transmission": 1, "specular_color": 10},
    "thin glass": {"transmission": 1, "thin": True},
    "layers on glass": {"transmission": 0.7, "metallic": 0.2, "sheen_color": 1, "clearcoat": 0.8},
}


@pytest.mark.parametrize("name", WHITE_PARAMETERS)
def test_white_material_scatters_all_light(name):
    for roughness in (0, 0.15, 0.5, 1):
        roughnesses = dict.fromkeys(("roughness", "sheen_roughness", "clearcoat_roughness"), roughness)
        np.testing.assert_allclose(
            compute_albedos(Material(color=1, **roughnesses, **WHITE_PARAMETERS[name])), 1, atol=0.015
        )


@pytest.mark.parametrize("ior", [1, 1.31, 1.33, 1.3305, 1.5])
@pytest.mark.parametrize("thin", [False, True])
def test_glass_in_water_scatters_all_light(ior, thin):
    for roughness in (0, 0.3, 1):
        material = Material(color=1, transmission=1, ior=ior, roughness=roughness, thin=thin)
        np.testing.assert_allclose(compute_albedos(material, WATER), 1, atol=0.015)


def create_random_material(random):
    def draw_fraction():
        return random.choice([0, 1, random.random()])

    def draw_color():
        return random.choice([np.ones(3), random.random(3)])

    if random.random() < 0.3:
        return Phong(
            diffuse=2 * draw_color(),
            specular=2 * draw_fraction() * draw_color(),
            mirror=draw_fraction() * draw_color(),
            exponent=random.choice([0, 2, 10, 100]),
            glass=bool(random.random() < 0.3),
        )
    names = ("metallic", "roughness", "specular", "transmission", "sheen_roughness", "clearcoat", "clearcoat_roughness")
    return Material(
        color=draw_color(),
        specular_color=random.choice([1, 40]) * draw_color(),
        sheen_color=draw_fraction() * draw_color(),
        anisotropy=draw_fraction(),
        thin=bool(random.random() < 0.4),
        **{name: draw_fraction() for name in names},
    )


def test_no_random_material_gains_energy():
    random = np.random.default_rng(3)
    materials = [create_random_material(random) for _ in range(100)]
    # In this order, consecutive materials share the large anisotropic tables.
    materials.sort(key=lambda material: [bool(getattr(material, name, 0)) for name in ("anisotropy", "transmission")])
    for material in materials:
        albedos = compute_albedos(material, cosines=random.uniform(0.1, 1, 2), azimuth=random.uniform(0, 360))
        assert albedos.max() < 1.02, material


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        ({"diffuse": 0.5, "mirror": 0.3}, 0.8),
        ({"diffuse": 0.8, "mirror": 0.5}, 1),
        ({"diffuse": 0.8, "mirror": 0.5, "conserve_energy": False}, 1.3),
    ],
)
def test_phong_is_reduced_only_where_it_would_gain_energy(parameters, expected):
    np.testing.assert_allclose(compute_albedos(Phong(**parameters)), expected, rtol=1e-3)


@pytest.mark.parametrize("roughness", [0, 0.5])
@pytest.mark.parametrize("thin", [False, True])
def test_index_matched_glass_transmits_every_sample_unchanged(roughness, thin):
    probe = BsdfProbe(Material(color=1, transmission=1, ior=1, roughness=roughness, thin=thin))
    for cos_theta_o in (1, 0.5, -0.5, 1e-4):
        wo = create_direction(cos_theta_o)
        wi, weight, _ = probe.sample(wo, LATTICE)
        np.testing.assert_allclose(weight, 1, atol=1e-4)
        np.testing.assert_allclose(wi + np.abs(wo), 0, atol=1e-5)


@pytest.mark.parametrize(("cos_theta_o", "interface_reflectance"), [(1, 0.04), (-1, 0.04), (0.5, 0.08919)])
def test_pane_has_both_interfaces_and_is_tinted_once(cos_theta_o, interface_reflectance):
    color = np.array([1, 0.5, 0.2])
    wo = create_direction(cos_theta_o)
    wi, weight, _ = BsdfProbe(Material(color=color, transmission=1, roughness=0, thin=True)).sample(wo, LATTICE)
    is_transmitted = wi[:, 2] < 0
    reflectance = 2 * interface_reflectance / (1 + interface_reflectance)
    np.testing.assert_allclose(weight[~is_transmitted].sum(axis=0) / LATTICE_SIZE, reflectance, rtol=3e-3)
    np.testing.assert_allclose(weight[is_transmitted].sum(axis=0) / LATTICE_SIZE, (1 - reflectance) * color, rtol=3e-3)
    np.testing.assert_allclose(wi[is_transmitted] + np.abs(wo), 0, atol=1e-6)


@pytest.mark.parametrize("transmission", [0, 1])
def test_specular_color_scales_f0_up_to_1_and_the_base_gets_the_rest(transmission):
    parameters = {"roughness": 0, "specular": 0.5, "specular_color": (40, 2, 0), "transmission": transmission}
    coat_albedo = compute_albedo(BsdfProbe(Material(color=0, **parameters)), UP)
    np.testing.assert_allclose(coat_albedo, [0.5, 0.04, 0], atol=1e-3)
    np.testing.assert_allclose(
        compute_albedo(BsdfProbe(Material(color=1, **parameters)), UP, 1.5) - coat_albedo, 0.5, atol=1e-3
    )


def test_smooth_clearcoat_reflects_by_fresnel_around_its_own_normal():
    wo = create_direction(0.6, 20)
    probe = BsdfProbe(Material(**BLACK, clearcoat=0.5), clearcoat_normal=TILTED_NORMAL)
    wi, weight, pdf = probe.sample(wo, LATTICE[:8])
    cosine = wo @ TILTED_NORMAL
    np.testing.assert_allclose(wi - (2 * cosine * TILTED_NORMAL - wo), 0, atol=1e-5)
    np.testing.assert_allclose(weight, 0.5 * (0.04 + 0.96 * (1 - cosine) ** 5), rtol=1e-4)
    assert not pdf.any()


def create_upper_directions():
    return np.array([create_direction(0.05 + 0.95 * u, 360 * v) for u, v, _ in LATTICE[::16]])


def normalize_rows(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


@pytest.mark.parametrize("roughness", [0.4, 0.7, 1])
def test_sheen_matches_the_specification(roughness):
    alpha = roughness**2
    weight = (1 - alpha) ** 2
    a, b, c, d, e = weight * np.array([25.3245, 3.32435, 0.16801, -1.27393, -4.85967]) + (1 - weight) * np.array(
        [21.5473, 3.82987, 0.19823, -1.97760, -4.32054]
    )

    def evaluate_fit(x):
        return a / (1 + b * x**c) + d * x + e

    def compute_lambda(x):
        return np.exp(np.where(x < 0.5, evaluate_fit(x), 2 * evaluate_fit(0.5) - evaluate_fit(1 - x)))

    wo = create_direction(0.4, 10)
    wi = create_upper_directions()
    ndf = (2 + 1 / alpha) * (1 - normalize_rows(wo + wi)[:, 2] ** 2) ** (0.5 / alpha) / (2 * np.pi)
    expected = ndf / (4 * wo[2] * (1 + compute_lambda(wo[2]) + compute_lambda(wi[:, 2])))
    value = BsdfProbe(Material(**BLACK, sheen_color=(1, 0.5, 0), sheen_roughness=roughness)).evaluate(wo, wi).value
    np.testing.assert_allclose(value, expected[:, None] * [1, 0.5, 0], rtol=3e-3, atol=1e-6)


def test_anisotropy_matches_the_specification_up_to_energy_compensation():
    alphas = np.array([0.09 + 0.91 * 0.6**2, 0.09, 1])
    wo = create_direction(0.7, 40)
    wi = create_upper_directions()
    ndf = 1 / (np.pi * alphas.prod() * ((normalize_rows(wo + wi) / alphas) ** 2).sum(axis=1) ** 2)
    visibility = 0.5 / (wi[:, 2] * np.linalg.norm(alphas * wo) + wo[2] * np.linalg.norm(alphas * wi, axis=1))
    value = BsdfProbe(Material(color=1, metallic=1, roughness=0.3, anisotropy=0.6)).evaluate(wo, wi).value
    ratios = value[:, 0] / (ndf * visibility * wi[:, 2])
    np.testing.assert_allclose(ratios, ratios[0], rtol=1e-3)
    assert 1 < ratios[0] < 1.25
