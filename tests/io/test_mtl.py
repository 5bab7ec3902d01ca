import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tairt
from tairt.io.models.mtl import MaterialLibrary
from tairt.io.models.mtl_maps import parse_map_argument
from tests.support.sample_files import IMAGE
from tests.support.sample_materials import assert_parameters, encode_png, load_material, write_obj_square
from tests.support.sample_models import write_file

pytestmark = pytest.mark.filterwarnings("error::tairt.Notice", "error::RuntimeWarning")

RED = [1, 0, 0]
BLUE = [0, 0, 1]
GRAY_RAMP = [[0, 51, 102, 153]] * 2
NORMAL_MAP = [[(218, 128, 218), (128, 128, 255)]]
STATEMENT_CASES = {
    "Kd 0 0 0; d 0": {"opacity": 0, "transmission": 0},
    "Kd 0 0 0; d 0.1; Ni 1.3": {"opacity": 0.1, "transmission": 0, "ior": 1.3},
    "d -halo 0.5": {"opacity": 0.5},
    "Tr 0.9": {"opacity": 0.1},
    "Tr 1": {"opacity": 1},
    "d 0.7; Tr 0.7": {"opacity": 0.7},
    "Kd xyz 0.4124 0.2126 0.0193": {"color": RED},
    "KD 0 0 1 # blue; Ks 0.25#gray": {"color": BLUE, "specular": 0.5},
    "Ks 0.4 0.2 0.1": {"specular": 0.8, "specular_color": [1, 0.5, 0.25]},
    "Ks 1; illum 1": {"specular": 0},
    "Kd 0; Ks .95; Ns 1000; illum 5": {"color": 0.95, "metallic": 1, "roughness": 0},
    "Kd 0.5; Ks 0.4; illum 3": {"color": 0.5, "metallic": 0, "specular": 1, "specular_color": 10},
    "Kd 0; Ks 1; Ns 1000; Tf 1; Ni 1.5; illum 7": {"color": 1, "transmission": 1, "thin": False, "roughness": 0},
    "Tf 0 1 0; Ni 1.33; illum 6": {"color": [0, 1, 0], "transmission": 1, "ior": 1.33},
    "Kd 0; Tf 1; Ni 1.5; illum 4": {"transmission": 1, "thin": True},
    "Kd 0; Tf 1; Ni 1; illum 4": {"transmission": 0, "color": 0},
    "Tf 1; Ni 1.5; Pr 0.5; illum 2": {"transmission": 0},
    "d 0.5; illum 6": {"transmission": 0, "opacity": 0.5},
    "Kd 1 0 0; Pr 0.2; Tf 0.5; illum 7": {"color": RED, "transmission": 0.5, "roughness": 0.2},
    "Pr 0.3; Pm 0.6; Ps 0.2; Pc 0.9; Pcr 0.1; aniso 0.4; anisor 0.25": {
        "roughness": 0.3,
        "metallic": 0.6,
        "specular": 1,
        "sheen_color": 0.2,
        "clearcoat": 0.9,
        "clearcoat_roughness": 0.1,
        "anisotropy": 0.4,
        "anisotropy_rotation": 90,
    },
}


@pytest.mark.parametrize("statements", STATEMENT_CASES)
def test_statements_set_the_parameters(tmp_path, statements):
    assert_parameters(load_material(write_obj_square(tmp_path, statements)), STATEMENT_CASES[statements])


def test_blender_file_has_the_metallic_factor_in_ka_and_the_roughness_in_map_ns(tmp_path):
    statements = "Ka 0.25; Kd 1 0 0; Ks 0.5; illum 3; map_Ns ramp.png"
    material = load_material(write_obj_square(tmp_path, statements, "# Blender 4.2 MTL File\n", ramp=GRAY_RAMP))
    assert_parameters(material, {"metallic": 0.25, "color": RED, "specular_color": 1, "roughness": 1})
    assert material.metallic_roughness_texture.image[..., 1].tolist() == GRAY_RAMP


@pytest.mark.parametrize(
    ("first_name", "second_name"),
    [
        (b"Material #25", b"Material #26"),
        (b"Material_#25", b"Material_#26"),
        (b"#ff0000", b"#0000ff"),
        (b"paint #ff0000", b"paint #f000ff"),
        ("红色".encode("gbk"), "蓝色".encode("gbk")),
        (b"T\xfcr", b"T\xf6r"),
        ("a\N{NO-BREAK SPACE}b".encode(), b"a b"),
        (b"paint", b"Paint"),
    ],
)
def test_names_with_different_bytes_are_different_materials(tmp_path, first_name, second_name):
    write_file(tmp_path / "a.mtl", b"newmtl %b\nKd 1 0 0\nnewmtl %b\nKd 0 0 1\n" % (first_name, second_name))
    library = MaterialLibrary(tmp_path / "a.obj")
    library.add_files("a.mtl")
    materials = [library.get_material(name.decode(errors="surrogateescape")) for name in (first_name, second_name)]
    assert [material.color.tolist() for material in materials] == [RED, BLUE]


@pytest.mark.parametrize("defined_name", ["red", "red # a comment", "red\t#comment"])
@pytest.mark.parametrize("used_name", ["red", "red  # another comment"])
def test_comment_after_a_name_is_ignored(tmp_path, defined_name, used_name):
    write_file(tmp_path / "a.mtl", f"newmtl {defined_name}\r\n  Kd 1 0 0\r\n")
    library = MaterialLibrary(tmp_path / "a.obj")
    library.add_files("a.mtl # a comment")
    assert library.get_material(used_name).color.tolist() == RED


@pytest.mark.parametrize("content", ["", "newmtl Material #25\n"])
def test_undefined_material_gives_a_notice(tmp_path, content):
    write_file(tmp_path / "a.mtl", content)
    library = MaterialLibrary(tmp_path / "a.obj")
    library.add_files("a.mtl")
    with pytest.warns(tairt.Notice, match="the material 'Material #26' is missing"):
        assert library.get_material("Material #26") is None


@pytest.mark.parametrize(
    ("argument", "file_name"),
    [
        ("Map #1.png", "Map #1.png"),
        ("Map #1.png # a comment", "Map #1.png"),
        ("Map #a.png", "Map #a.png"),
        ("-bm 1 a.png # a comment", "a.png"),
        ("-clamp on 1 a.png", "1 a.png"),
    ],
)
def test_map_file_name_is_read_in_full(tmp_path, argument, file_name):
    write_file(tmp_path / file_name, encode_png(IMAGE))
    assert np.array_equal(load_material(write_obj_square(tmp_path, f"map_Kd {argument}")).texture.image, IMAGE)


@pytest.mark.parametrize(
    ("options", "expected_matrix"),
    [
        ("-s 2", [[2, 0, 0], [0, 1, 0]]),
        ("-s 2 2 1", [[2, 0, 0], [0, 2, 0]]),
        ("-o 0.5 -s 1 -1", [[1, 0, 0.5], [0, -1, 0]]),
    ],
)
def test_scale_and_offset_apply_to_their_own_map(tmp_path, options, expected_matrix):
    material = load_material(write_obj_square(tmp_path, f"map_Kd a.png; map_Ke {options} a.png", a=IMAGE))
    texture = material.emission_texture
    assert (
        texture.scale * (np.eye(2, 3) if texture.transform is None else texture.transform)
    ).tolist() == expected_matrix
    assert (material.texture.scale, material.texture.transform) == (1, None)


@pytest.mark.parametrize(
    ("options", "pixels", "expected_opacity"),
    [
        ("", [[0, 255]], [0, 255]),
        ("", [[(0, 0, 0, 255), (255, 255, 255, 255)]], [0, 255]),
        ("", [[(0, 255, 0), (0, 0, 0)]], [182, 0]),
        ("", [[(255, 255, 255, 10), (0, 0, 0, 200)]], [10, 200]),
        ("-imfchan b", [[(1, 2, 30, 4), (5, 6, 70, 8)]], [30, 70]),
        ("-mm 1 -1", [[0, 255]], [255, 0]),
    ],
)
def test_map_d_gives_the_opacity(tmp_path, options, pixels, expected_opacity):
    material = load_material(write_obj_square(tmp_path, f"map_Kd a.png; map_d {options} b.png", a=IMAGE, b=pixels))
    assert material.opacity_texture.image[0, :, -1].tolist() == expected_opacity
    assert material.alpha_cutoff == 0


def test_color_image_without_alpha_as_map_d_is_opaque(tmp_path):
    assert load_material(write_obj_square(tmp_path, "map_Kd a.png; map_d a.png", a=IMAGE)).opacity_texture is None


@pytest.mark.parametrize("keyword", ["norm", "map_Bump", "bump"])
def test_normal_map_is_read_unchanged(tmp_path, keyword):
    material = load_material(write_obj_square(tmp_path, f"{keyword} -bm 0.5 a.png", a=NORMAL_MAP))
    assert np.array_equal(material.normal_texture.image, NORMAL_MAP)
    assert material.normal_scale == 0.5


@pytest.mark.parametrize(
    ("heights", "expected_slopes"), [([[0, 51, 102]] * 3, (0.2, 0)), ([[102] * 3, [51] * 3, [0] * 3], (0, 0.2))]
)
def test_height_map_tilts_the_normal_downhill(tmp_path, heights, expected_slopes):
    normal = load_material(write_obj_square(tmp_path, "bump a.png", a=heights)).normal_texture.image[1, 1] / 127.5 - 1
    assert -normal[:2] / normal[2] == pytest.approx(expected_slopes, abs=0.01)


def test_roughness_and_metallic_maps_of_different_sizes_share_a_texture(tmp_path):
    material = load_material(write_obj_square(tmp_path, "Pm 0; map_Pr a.png; map_Pm b.png", a=GRAY_RAMP, b=[[9, 99]]))
    assert (material.metallic, material.roughness) == (1, 1)
    assert material.metallic_roughness_texture.image[0, :, 1:].T.tolist() == [GRAY_RAMP[0], [9, 9, 99, 99]]


def test_map_ns_multiplies_the_exponent(tmp_path):
    material = load_material(write_obj_square(tmp_path, "Ns 30; map_Ns a.png", a=[[0, 255]]))
    roughness = material.roughness * material.metallic_roughness_texture.image[0, :, 1] / 255
    assert roughness == pytest.approx([1, 0.5], abs=0.01)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("disp a.png; decal a.png", "these maps are not read: disp, decal"),
        ("Kd spectral a.rfl", "spectral"),
        ("Kd -1.#IND00 0 0", "is ignored"),
        ("map_Ke -t 1 a.png", "turbulence"),
        ("map_Kd square.mtl", "cannot be decoded"),
    ],
)
def test_unread_statement_gives_a_notice(tmp_path, statement, message):
    with pytest.warns(tairt.Notice, match=message):
        assert_parameters(load_material(write_obj_square(tmp_path, statement, a=IMAGE)), {"color": 0.8})


def test_invalid_number_names_the_file_the_material_and_the_keyword(tmp_path):
    with pytest.raises(tairt.Error, match=r"square\.mtl: material 'surface': ns: expected a number, got 'high'"):
        load_material(write_obj_square(tmp_path, "Ns high"))


NUMBERS = st.sampled_from(["0", "1", "-1", ".5", "7", "1e30", "1e300", "1e999", "1e-300"])
NUMBER_LISTS = st.lists(NUMBERS, min_size=1, max_size=3).map(" ".join)
MAP_OPTIONS = st.dictionaries(st.sampled_from(["s", "o", "t", "mm", "bm"]), NUMBER_LISTS) | st.fixed_dictionaries(
    {"imfchan": st.sampled_from("rgbmlz"), "clamp": st.sampled_from(["on", "off"])}
)
VALUE_KEYWORDS = "Ka Kd Ks Ke Ns Ni d Tr Tf illum Pr Pm Ps Pc Pcr aniso anisor".split()
MAP_KEYWORDS = "map_Kd map_Ks map_Ke map_Ns map_d map_Pr map_Pm map_Ps map_Pc bump norm".split()


def format_options(options):
    return "".join(f"-{name} {value} " for name, value in options.items())


@given(options=MAP_OPTIONS, file_name=st.from_regex(r"[a-z][-a-z0-9 #]*\.png", fullmatch=True))
def test_map_argument_round_trips(options, file_name):
    parsed_options, parsed_name = parse_map_argument(format_options(options) + file_name)
    assert {name: value.strip() for name, value in parsed_options.items()} == options
    assert parsed_name == file_name


@settings(max_examples=150)
@given(
    values=st.dictionaries(st.sampled_from(VALUE_KEYWORDS), NUMBERS),
    maps=st.dictionaries(st.sampled_from(MAP_KEYWORDS), MAP_OPTIONS, max_size=3),
    illumination_model=st.integers(0, 10),
)
def test_any_statements_give_a_material_or_one_error_line(tmp_path_factory, values, maps, illumination_model):
    statements = [f"illum {illumination_model}", *(f"{keyword} {value}" for keyword, value in values.items())]
    statements += [f"{keyword} {format_options(options)}a.png" for keyword, options in maps.items()]
    path = write_obj_square(tmp_path_factory.mktemp("mtl"), "; ".join(statements), a=IMAGE)
    try:
        with warnings.catch_warnings(action="ignore", category=tairt.Notice):
            assert isinstance(load_material(path), tairt.Material)
    except tairt.Error as error:
        assert "square.mtl" in str(error)
        assert len(str(error).splitlines()) == 1
        assert "e30" in "".join(statements) or "e999" in "".join(statements) or "e-300" in "".join(statements)
