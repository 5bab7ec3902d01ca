import json

import numpy as np
import pytest

import tairt
from tairt.core.input_files import is_input, track_inputs
from tests.support.helpers import ARCH, parametrize_shared_files, read_integer_image
from tests.support.sample_models import write_file
from tests.support.sample_scenes import CENG_SCENE


def render_absolute_error(command, scene_path):
    """Render a course scene, and return its difference from the reference image in 8-bit levels (H, W, 3)."""
    assert command("render", scene_path, "-o", "out.png")[0] == 0
    return np.abs(read_integer_image("out.png") - read_integer_image(scene_path.with_suffix(".png"))[..., :3])


def load_edited_scene(directory, old_text, new_text):
    return tairt.load(write_file(directory / "a.xml", CENG_SCENE.replace(old_text, new_text)))


@pytest.mark.parametrize("path", parametrize_shared_files("course", "classic/*.xml", "exact/*/*.xml", "exact/*/*.json"))
def test_deterministic_course_scene_matches_its_reference(command, path):
    assert (render_absolute_error(command, path).max(axis=-1) <= 1).mean() >= 0.995


@pytest.mark.parametrize("path", parametrize_shared_files("course", "sampled/*/*.xml"))
def test_sampled_course_scene_matches_its_reference_on_average(command, path):
    assert render_absolute_error(command, path).mean() < 1


def test_render_uses_the_course_shading_model_and_the_stem_of_image_name(command, tmp_path):
    write_file(tmp_path / "a.xml", "\ufeff" + CENG_SCENE.replace("\n", "\r\n"))
    assert command("render", "a.xml", "-o", "out")[0] == 0
    image = read_integer_image("out/up.png")
    assert image[4, 4].tolist() == [20, 100, 50]
    assert image[0, 0].tolist() == [10, 20, 30]


@pytest.mark.parametrize(("faces", "expected_red"), [("0 1 2", 20), ("0 2 1", 20 + 10)])
def test_mirror_offsets_its_ray_along_the_normal_from_either_side(tmp_path, faces, expected_red):
    """From behind, the reflected ray starts on the front side and hits the same face, whose ambient term is 20."""
    text = CENG_SCENE.replace("0 1 2<", f"{faces}<").replace('<Material id="1">', '<Material id="1" type="mirror">')
    text = text.replace(
        "</Material></Materials>", "<MirrorReflectance>.5 .5 .5</MirrorReflectance></Material></Materials>"
    )
    text = text.replace("<Cameras>", "<MaxRecursionDepth>1</MaxRecursionDepth><Cameras>")
    image = tairt.Renderer(tairt.load(write_file(tmp_path / "a.xml", text)), ARCH).render().image()
    assert image[4, 4, 0] == expected_red


def test_mesh_instance_composes_base_transform_and_motion_blur(tmp_path):
    scene = load_edited_scene(tmp_path, "</MeshInstance>", "<MotionBlur>4 0 0</MotionBlur></MeshInstance>")
    assert scene.instances[0].shape is scene.instances[1].shape
    translations = []
    for time in sorted(scene.get_shutter_times(scene.settings.updated(samples=4))):
        scene.set_time(time)
        translations.append(scene.instances[1].transform[:3, 3].tolist())
    assert translations == [[x, 0, -3] for x in (0.5, 1.5, 2.5, 3.5)]


def test_json_scene_with_look_at_camera_has_the_expected_depth(tmp_path):
    camera = {"_type": "lookAt", "Position": "0 0 5", "GazePoint": "0 0 0", "Up": "0 1 0"}
    root = {
        "Cameras": {"Camera": camera | {"FovY": "90", "ImageResolution": "5 5"}},
        "VertexData": {"_data": "0 0 0", "_type": "xyz"},
        "Objects": {"Sphere": {"Material": "1", "Center": "1", "Radius": "2"}},
        "Materials": {"Material": {"_id": "1", "PhongExponent": "3"}},
    }
    path = write_file(tmp_path / "a.json", json.dumps({"Scene": root}))
    assert tairt.render(path, arch=ARCH, outputs="depth").depth[2, ::2].tolist() == [np.inf, 3, np.inf]


@pytest.mark.parametrize(
    "element", ["<Images><Image>wood.png</Image></Images>", "<Texture><ImageName>wood.png</ImageName></Texture>"]
)
def test_unused_texture_image_is_an_input(tmp_path, element):
    (tmp_path / "wood.png").touch()
    with track_inputs():
        load_edited_scene(tmp_path, "<Textures/>", f"<Textures>{element}</Textures>")
        assert is_input(tmp_path / "wood.png")


@pytest.mark.parametrize(
    ("old_text", "new_text", "message"),
    [
        ("</Camera>", "<Tonemap><TMO>Photographic</TMO></Tonemap></Camera>", "Camera 1: Tonemap is not supported"),
        ("</Objects>", "<LightSphere><Radius>1</Radius></LightSphere></Objects>", "LightSphere"),
        ("</Mesh>", "<Textures>1</Textures></Mesh>", "Mesh 1: Textures is not supported"),
        ('<Material id="1">', '<Material id="1" BRDF="1">', "BRDF"),
        (
            "<Textures/>",
            "<Textures><TextureMap><DecalMode>replace_background</DecalMode></TextureMap></Textures>",
            "TextureMap",
        ),
        ("0 1 2</F", "0 1 7</F", "Mesh 1: Faces: there is no vertex 8"),
        ('id="1" baseMeshId="1"', 'id="2" baseMeshId="2"', "MeshInstance 2: .*cycle"),
        ("t1 s1", "t1 r4", "no transformation 'r4'"),
        ("1 1 2</Sc", "1 0 2</Sc", "singular"),
        ("0 1 0.5", "0 0 1", "parallel"),
        ("</Scene>", "", "invalid XML"),
    ],
)
def test_unsupported_or_invalid_element_raises_an_error_that_names_it(tmp_path, old_text, new_text, message):
    with pytest.raises(tairt.Error, match=f"a.xml: .*{message}"):
        load_edited_scene(tmp_path, old_text, new_text)
