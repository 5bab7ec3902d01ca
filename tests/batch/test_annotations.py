"""COCO and BOP annotations. The tests share a file, and so a process, because they share kernels."""

import json

import distributed
import imageio.v3 as iio
import numpy as np
import pytest
import trimesh
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import tairt
from tairt.rendering import silhouettes
from tairt.scene.instance import Model, Part
from tests.support.bop import BopScene, read_tree
from tests.support.costs import measure_peak_bytes
from tests.support.helpers import ARCH, create_cube, create_front_camera, create_scene, create_square

pytestmark = pytest.mark.filterwarnings("error::tairt.Notice", "ignore::DeprecationWarning:pycocotools.*")

WIDTH, HEIGHT = SIZE = (61, 45)
CAMERAS = [tairt.Camera.look_at(eye, (0, 0.2, 0), size=SIZE) for eye in ((0.13, 0.9, 3.1), (2.3, 1.4, 1.7))]
WEDGE = tairt.Mesh(
    [(0, 0, 0), (0.9, 0, 0), (0, 0.6, 0), (0.1, 0.2, 0.4), (9, 9, 9)], [(0, 2, 1), (0, 1, 3), (1, 2, 3), (2, 0, 3)]
)  # chiral, and with an unused vertex
FORMATS = pytest.mark.parametrize("annotations", ["coco", "bop"])


def create_table_scene(world_from_table=None):
    """Return objects that are occluded, hidden, cut by the border, scaled, sheared, mirrored and out of view."""
    base = np.eye(4) if world_from_table is None else world_from_table
    scene = create_scene(camera=CAMERAS[0], environment=1)
    cube = create_cube()
    shear = np.eye(4)
    shear[0, 1] = 0.4
    stool = Model((Part(cube, None, tairt.scale((0.2, 0.03, 0.2))), Part(WEDGE, None, tairt.scale((-0.4, 0.7, 0.5)))))

    def add_object(name, shape, position, matrix, **options):
        scene.add(shape, transform=base @ tairt.translate(position) @ matrix, name=name, **options)

    scene.add(tairt.Plane((0, -0.3, 0)), transform=base)
    add_object("front", cube, (0, 0.2, 0.8), tairt.rotate(20) @ tairt.scale(0.3), label=5, category="box")
    add_object("hidden", cube, (0, 0.1, 0.1), tairt.scale(0.1), label=5)
    add_object("wedge", WEDGE, (0.2, 0.1, -0.3), tairt.rotate(30, (1, 2, 3)), label=2)
    add_object("cut", WEDGE, (1.2, 0.4, 0.2), np.round(tairt.rotate(-50, (3, 1, 2)), 5), label=2)
    add_object("mirrored", WEDGE, (-0.5, 0.5, 0), tairt.scale((1, -1, 1)) @ tairt.rotate(15), label=2)
    add_object("sheared", WEDGE, (-0.4, 0.7, -0.5), shear @ tairt.scale((1, 0.5, 2)), label=2)
    add_object("stool", stool, (-0.8, -0.1, 0.9), tairt.rotate(40), category="stool")
    add_object("beam", cube, (0.7, 0.3, 3), tairt.scale((0.05, 0.06, 2)), label=9)  # crosses the camera's plane
    add_object("behind", cube, (0, 0, 9), tairt.scale(0.3), label=9)
    return scene


def render_views(scene, directory, annotations, cameras=CAMERAS, **options):
    options = {"outputs": "object", "arch": ARCH} | options
    return tairt.render_views(scene, directory, cameras, annotations=annotations, **options)


def render_object_ids(scene, camera, **options):
    return tairt.Renderer(scene, ARCH).render(camera, outputs="object", **options).object


def score_detections(truth, detections, kind):
    evaluation = COCOeval(truth, truth.loadRes(detections), kind)
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return evaluation.stats[0]


def read_categories(directory):
    categories = json.loads((directory / "annotations.json").read_text())["categories"]
    return {category["name"]: category["id"] for category in categories}


def interrupt_job(fraction):
    raise KeyboardInterrupt


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    directory = tmp_path_factory.mktemp("bop")
    render_views(create_table_scene(), directory, "bop", outputs="color")
    return BopScene(directory)


@pytest.mark.parametrize("kind", ["bbox", "segm"])
def test_coco_scores_detections_from_the_object_output(tmp_path, kind):
    scene = create_table_scene()
    render_views(scene, tmp_path, "coco")
    truth = COCO(tmp_path / "annotations.json")
    category_ids = [None, 5, 5, 2, 2, 2, 2, 1, 9, 9]

    def detect_objects(shift):
        for image_id, camera in enumerate(CAMERAS):
            ids = np.roll(render_object_ids(scene, camera), shift, axis=1)
            for object_id in np.unique(ids[ids > 0]):
                mask = coco_masks.encode(np.asfortranarray(ids == object_id, np.uint8))
                region = {"segmentation": mask} if kind == "segm" else {"bbox": coco_masks.toBbox(mask).tolist()}
                yield {"image_id": image_id, "category_id": category_ids[object_id], "score": 1} | region

    assert score_detections(truth, list(detect_objects(0)), kind) == pytest.approx(1)
    assert score_detections(truth, list(detect_objects(2)), kind) < 0.7


def test_coco_masks_equal_the_object_output_through_a_distorted_lens(tmp_path):
    scene = create_table_scene()
    pose = CAMERAS[0].camera_from_world
    camera = tairt.Camera.from_opencv(CAMERAS[0].K, pose[:3, :3], pose[:3, 3], SIZE, distortion=(-0.2, 0.05, 0, 0))
    report = render_views(scene, tmp_path, "coco", {"left": camera})
    assert sorted(path.name for path in report.files) == ["annotations.json", "left.png", "transforms.json"]
    truth = COCO(tmp_path / "annotations.json")
    assert list(truth.imgs.values()) == [{"id": 0, "file_name": "left.png", "width": WIDTH, "height": HEIGHT}]
    ids = render_object_ids(scene, camera)
    assert [annotation["object_id"] for annotation in truth.anns.values()] == np.unique(ids[ids > 0]).tolist()
    for annotation in truth.anns.values():
        assert np.array_equal(truth.annToMask(annotation), ids == annotation["object_id"])
        assert annotation["area"] == (ids == annotation["object_id"]).sum()
        assert annotation["name"] == scene.list_objects()[annotation["object_id"]].name


@pytest.mark.parametrize(
    "attributes, expected",
    [
        ([{}, {}], {"object": 1}),
        ([{}, {"label": 1}], {"object": 0, "label 1": 1}),
        ([{"category": "b"}, {"category": "a", "label": 1}, {"label": 1}], {"a": 1, "b": 2}),
        ([{"category": "a", "label": 3}, {"category": "a", "label": 4}], {"a": 3}),
        ([{"category": "a", "label": 3}, {"category": "b", "label": 3}], {"a": 3, "b": 1}),
    ],
)
def test_category_ids_are_the_labels_where_those_are_unambiguous(tmp_path, attributes, expected):
    scene = create_scene(tairt.Plane())
    for options in attributes:
        scene.add(WEDGE, **options)
    render_views(scene, tmp_path, "coco")
    assert read_categories(tmp_path) == expected


def test_plane_with_a_category_is_annotated_in_coco(tmp_path):
    scene = create_scene()
    scene.add(tairt.Plane(), category="ground")
    render_views(scene, tmp_path, "coco")
    assert len(COCO(tmp_path / "annotations.json").anns) == len(CAMERAS)


@FORMATS
def test_empty_scene_gives_images_without_annotations(tmp_path, annotations):
    report = render_views(create_scene(), tmp_path, annotations)
    truth = COCO(next(path for path in report.files if path.name in ("annotations.json", "scene_gt_coco.json")))
    assert (len(truth.imgs), len(truth.anns)) == (2, 0)


def test_bop_directories_hold_only_the_files_of_the_layout(table):
    assert {path.name for path in table.root.glob("[!.]*")} == {"camera.json", "models", "train", "transforms.json"}
    for name in ("rgb", "depth"):
        assert sorted(path.name for path in (table.directory / name).iterdir()) == ["000000.png", "000001.png"]
    expected = [f"{image:06}_{index:06}.png" for image, poses in table.poses.items() for index in range(len(poses))]
    for name in ("mask", "mask_visib"):
        assert sorted(path.name for path in (table.directory / name).iterdir()) == expected
    assert [pose["object_id"] for pose in table.poses[0]] == list(range(1, 9))
    frames = json.loads((table.root / "transforms.json").read_text())["frames"]
    assert (table.root / frames[1]["file_path"]).samefile(table.directory / "rgb" / "000001.png")


@pytest.mark.parametrize("image_id", [0, 1])
def test_bop_models_in_their_poses_give_the_masks_the_depth_and_the_counts(table, image_id):
    depth = table.read_depth(image_id)
    tolerance = 0.51 * table.cameras[image_id]["depth_scale"] + 0.1
    for index, (pose, info) in enumerate(zip(table.poses[image_id], table.infos[image_id], strict=True)):
        canvas = table.render_model(image_id, pose)
        model_depth = canvas[HEIGHT : 2 * HEIGHT, WIDTH : 2 * WIDTH]
        is_visible = model_depth <= depth + tolerance
        assert np.array_equal(table.read_mask("mask", image_id, index), np.isfinite(model_depth)), pose["name"]
        assert np.array_equal(table.read_mask("mask_visib", image_id, index), is_visible), pose["name"]
        assert (np.abs(model_depth - depth)[is_visible] <= tolerance).all()

        def compute_box(mask, x=0, y=0, is_listed=is_visible.any()):  # noqa: B008
            rows, columns = np.nonzero(mask)
            return [columns.min() - x, rows.min() - y, np.ptp(columns), np.ptp(rows)] if is_listed else [-1] * 4

        assert info == {
            "bbox_obj": compute_box(np.isfinite(canvas), WIDTH, HEIGHT),
            "bbox_visib": compute_box(is_visible),
            "px_count_all": np.isfinite(canvas).sum(),
            "px_count_valid": (depth[np.isfinite(model_depth)] > 0).sum(),
            "px_count_visib": is_visible.sum(),
            "visib_fract": is_visible.sum() / np.isfinite(canvas).sum(),
        }


def test_bop_visibility_counts_occlusion_and_the_border(table):
    fractions = {pose["name"]: info["visib_fract"] for pose, info in zip(table.poses[0], table.infos[0], strict=True)}
    assert (fractions["front"], fractions["hidden"]) == (1, 0)
    assert all(0 < fractions[name] < 1 for name in ("wedge", "cut", "beam"))


def test_bop_poses_are_rigid_and_each_stretch_has_its_own_model(table):
    model_ids = {pose["name"]: pose["obj_id"] for pose in table.poses[0]}
    assert (model_ids["front"], model_ids["wedge"], model_ids["cut"]) == (5, 2, 2)
    assert len(set(model_ids.values())) == len(model_ids) - 1
    for pose in table.poses[0]:
        rotation = np.reshape(pose["cam_R_m2c"], (3, 3))
        assert rotation @ rotation.T == pytest.approx(np.eye(3), abs=1e-12)
        assert np.linalg.det(rotation) == pytest.approx(1)


def test_bop_models_are_centered_outward_and_in_millimeters(table):
    assert table.models_info[5]["diameter"] == pytest.approx(600 * 3**0.5)
    assert table.models_info[5]["category"] == "box"
    for model_id, info in table.models_info.items():
        model = table.read_model(model_id)
        assert model.volume > 0
        assert model.bounds[0] == pytest.approx([info[f"min_{axis}"] for axis in "xyz"])
        assert -2 * model.bounds[0] == pytest.approx([info[f"size_{axis}"] for axis in "xyz"])
        assert info["diameter"] == pytest.approx(np.linalg.norm(model.vertices[:, None] - model.vertices, axis=2).max())


def test_bop_coco_file_has_visible_masks_and_full_boxes(table):
    truth = COCO(table.directory / "scene_gt_coco.json")
    assert (table.directory / truth.imgs[1]["file_name"]).exists()
    assert len(truth.anns) == sum(info["px_count_visib"] > 0 for infos in table.infos.values() for info in infos)
    for annotation in truth.anns.values():
        image_id = annotation["image_id"]
        index = [pose["name"] for pose in table.poses[image_id]].index(annotation["name"])
        full_mask = coco_masks.encode(np.asfortranarray(table.read_mask("mask", image_id, index), np.uint8))
        assert np.array_equal(truth.annToMask(annotation), table.read_mask("mask_visib", image_id, index))
        assert annotation["bbox"] == coco_masks.toBbox(full_mask).tolist()
        assert annotation["category_id"] == table.poses[image_id][index]["obj_id"]


@pytest.mark.parametrize("scale, offset", [(1e-6, 0), (1e6, 0), (1, 4e6)])
def test_bop_files_do_not_depend_on_the_unit_or_the_origin(table, tmp_path, scale, offset, monkeypatch):
    monkeypatch.setattr(silhouettes, "LAUNCH_TILE_COUNT", 7)
    base = tairt.translate((offset, 0, offset)) @ tairt.scale(scale)
    camera = tairt.Camera.look_at(*((base @ (*point, 1))[:3] for point in (CAMERAS[0].eye, (0, 0.2, 0))), size=SIZE)
    render_views(create_table_scene(base), tmp_path, "bop", [camera], millimeters_per_unit=1000 / scale)
    scaled = BopScene(tmp_path)
    assert scaled.infos[0] == table.infos[0]
    assert scaled.read_depth(0) == pytest.approx(table.read_depth(0), abs=1)
    for pose, expected in zip(scaled.poses[0], table.poses[0], strict=True):
        assert pose["obj_id"] == expected["obj_id"]
        assert pose["cam_t_m2c"] == pytest.approx(expected["cam_t_m2c"], abs=1e-3)


def test_bop_spheres_of_one_radius_share_a_model_and_a_cloud_has_its_points(tmp_path):
    centers = np.array([(-0.5, 0, 0), (0.5, 0.1, 0), (0, 0.7, 0)])
    scene = create_scene(tairt.Sphere(centers[0], 0.3), tairt.Sphere(centers[1], 0.3), tairt.Points(centers + 0.3, 0.1))
    render_views(scene, tmp_path, "bop")
    bop = BopScene(tmp_path)
    assert [pose["obj_id"] for pose in bop.poses[0]] == [1, 1, 2]
    world_from_camera = CAMERAS[0].world_from_camera
    models = [bop.transform_model(pose).apply_scale(1e-3).apply_transform(world_from_camera) for pose in bop.poses[0]]
    for model, center in zip(models[:2], centers, strict=False):
        assert np.linalg.norm(model.vertices - center, axis=1) == pytest.approx(0.3)
    assert np.asarray(models[2].vertices) == pytest.approx(centers + 0.3, abs=1e-6)


def test_bop_model_has_its_texture_and_its_full_mask_has_its_cutout(tmp_path):
    image = np.array([[(255, 0, 0, 255), (0, 0, 255, 0)]], np.uint8)
    material = tairt.Material(color=1, texture=tairt.Texture(image, "clamp", "nearest"), alpha_cutoff=0.5)
    scene = create_scene((create_square(), material, tairt.scale(0.5)))
    render_views(scene, tmp_path, "bop", outputs="depth")
    bop = BopScene(tmp_path)
    assert np.array_equal(bop.read_mask("mask", 0, 0), render_object_ids(scene, CAMERAS[0]) == 0)
    assert np.array_equal(iio.imread(tmp_path / "models" / "obj_000001.png"), image[..., :3])
    assert np.array_equal(bop.read_model(1).visual.uv, create_square().uv)


def test_bop_depth_keeps_its_precision_beside_a_plane_that_reaches_the_horizon(tmp_path):
    camera = tairt.Camera.look_at((0, 0.5, 3), (0, 0.499, 0), size=SIZE)
    scene = create_scene(tairt.Plane(), WEDGE)
    render_views(scene, tmp_path, "bop", [camera])
    expected = 1000 * tairt.Renderer(scene, ARCH).render(camera, outputs="depth").depth
    assert expected[np.isfinite(expected)].max() > 1e6
    assert BopScene(tmp_path).read_depth(0) == pytest.approx(np.where(expected < 65535, expected, 0), abs=0.51)


def test_bop_uses_depth_scale_numeric_camera_names_and_a_directory_for_each_output(tmp_path):
    cameras = {"17": CAMERAS[0], "3": CAMERAS[1]}
    render_views(create_scene(WEDGE), tmp_path, "bop", cameras, depth_scale=5000, outputs="color,depth,normal")
    bop = BopScene(tmp_path)
    assert {image_id: camera["depth_scale"] for image_id, camera in bop.cameras.items()} == {3: 0.2, 17: 0.2}
    assert bop.read_depth(17).max() == pytest.approx(3200, rel=0.1)
    assert {path.parent.name for path in bop.directory.glob("*/000017.png")} == {"rgb", "depth", "normal"}


def test_full_masks_trace_only_the_pixels_around_each_object(tmp_path, monkeypatch):
    tile_counts = []

    def trace_tiles(*arguments, kernel=silhouettes._trace_tiles):
        tile_counts.append(arguments[4])
        kernel(*arguments)

    monkeypatch.setattr(silhouettes, "_trace_tiles", trace_tiles)
    positions = np.random.default_rng(0).uniform(-0.5, 0.5, (100, 3))
    matrices = [tairt.translate(position) @ tairt.scale(0.05) for position in positions]
    render_views(create_scene((create_cube(), None, matrices)), tmp_path, "bop", CAMERAS[:1])
    assert len(BopScene(tmp_path).poses[0]) == len(positions)
    assert len(tile_counts) == 1 and tile_counts[0] <= 2 * len(positions)


@pytest.mark.parametrize(
    "annotations, options, message",
    [
        ("yolo", {}, "annotations: .*yolo"),
        ("coco", {"millimeters_per_unit": 1}, "millimeters_per_unit applies only to"),
        ("bop", {"millimeters_per_unit": 0}, "millimeters_per_unit: "),
        ("bop", {"format": "exr"}, "format: BOP's images are png or jpg"),
        ("bop", {"cameras": [CAMERAS[0], create_front_camera()]}, "view_0001: .*orthographic"),
        (
            "bop",
            {
                "cameras": [
                    tairt.Camera.from_opencv(CAMERAS[0].K, np.eye(3), (0, 0, 3), SIZE, distortion=(0.1, 0, 0, 0))
                ]
            },
            "view_0000: .*distortion",
        ),
    ],
)
def test_invalid_job_is_rejected_before_any_file_is_written(tmp_path, annotations, options, message):
    with pytest.raises(tairt.Error, match=message):
        render_views(create_scene(WEDGE), tmp_path, annotations, **options)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    "annotations, name",
    [
        ("coco", "annotations.json"),
        ("bop", "camera.json"),
        ("bop", "models/models_info.json"),
        ("bop", "models/obj_000001.ply"),
        ("bop", "train/000000/scene_gt.json"),
        ("bop", "train/000000/depth/000001.png"),
        ("bop", "train/000000/mask_visib/000001_000000.png"),
    ],
)
def test_users_file_is_never_replaced(tmp_path, annotations, name):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text("user content")
    with pytest.raises(tairt.Error, match="did not write"):
        render_views(create_scene(WEDGE), tmp_path, annotations)
    assert (tmp_path / name).read_text() == "user content"


@FORMATS
def test_interrupted_job_leaves_no_outdated_json_and_resumes_to_the_same_files(tmp_path, annotations):
    scene = create_table_scene()
    directory = tmp_path / "resumed"
    render_views(scene, directory, annotations)
    scene.instances[1].transform = tairt.translate((0.01, 0, 0)) @ scene.instances[1].transform
    with pytest.raises(KeyboardInterrupt):
        render_views(scene, directory, annotations, progress=interrupt_job)
    assert {name for name in read_tree(directory) if name.endswith(".json")} == {"transforms.json"}
    assert render_views(scene, directory, annotations).reused == 1
    report = render_views(scene, tmp_path / "fresh", annotations)
    assert read_tree(directory) == read_tree(tmp_path / "fresh")
    listed_paths = [item for path in report.files for item in (path.iterdir() if path.is_dir() else [path])]
    assert len(listed_paths) == len(read_tree(directory))
    assert not any(path.parent.name.startswith("mask") for path in report.files)


def test_resumed_job_restores_a_deleted_mask_and_reports_stale_ones(tmp_path):
    scene = create_scene(WEDGE, WEDGE)
    render_views(scene, tmp_path, "bop")
    expected = read_tree(tmp_path)
    (tmp_path / "train/000000/mask/000001_000001.png").unlink()
    assert render_views(scene, tmp_path, "bop").reused == 1
    assert read_tree(tmp_path) == expected
    with pytest.warns(tairt.Notice, match="4 of its files are from an earlier run, such as mask/000000_000001.png"):
        render_views(create_scene(WEDGE), tmp_path, "bop")


def test_renamed_category_reaches_a_finished_directory(tmp_path):
    scene = create_scene(WEDGE)
    render_views(scene, tmp_path, "coco")
    scene.instances[0].category = "wedge"
    render_views(scene, tmp_path, "coco")
    assert read_categories(tmp_path) == {"wedge": 1}


def test_movie_frames_have_the_poses_and_the_masks_of_their_times(tmp_path):
    scene = create_scene(WEDGE)
    scene.duration = 1
    scene.animate(scene.instances[0], translation=lambda time: (-time, 0, 0), rotation=lambda time: 90 * time)
    scene.animate_camera(eye=lambda time: (time, 0.9, 3.1), target=(0, 0, 0), size=SIZE)
    tairt.render_movie(scene, tmp_path, frames=range(10, 30, 10), annotations="bop", outputs="depth", arch=ARCH)
    bop = BopScene(tmp_path)
    assert (list(bop.poses), list(bop.models_info)) == ([10, 20], [1])
    for index, (pose,) in bop.poses.items():
        expected = render_object_ids(scene, None, time=index / 30) == 0
        assert np.array_equal(bop.read_mask("mask_visib", index, 0), expected)
        assert np.array_equal(np.isfinite(bop.render_model(index, pose))[HEIGHT:-HEIGHT, WIDTH:-WIDTH], expected)
    with pytest.raises(tairt.Error, match="annotations applies to a directory"):
        tairt.render_movie(scene, tmp_path / "movie.mp4", annotations="coco")


def test_deforming_mesh_has_a_model_for_each_pose(tmp_path):
    scene = create_scene((WEDGE, None, tairt.translate((-0.31, 0, 0))), camera=CAMERAS[0])
    scene.duration = 0.1
    scene.animate(scene.instances[0], shape=lambda time: WEDGE.with_vertices(WEDGE.vertices ** (1 + 9 * time)))
    tairt.render_movie(scene, tmp_path, annotations="bop", outputs="depth", arch=ARCH)
    bop = BopScene(tmp_path)
    assert list(bop.models_info) == [1, 2, 3]
    for index, (pose,) in bop.poses.items():
        expected = np.isfinite(bop.render_model(index, pose))[HEIGHT:-HEIGHT, WIDTH:-WIDTH]
        assert np.array_equal(bop.read_mask("mask", index, 0), expected)


def test_edit_during_a_job_changes_the_masks_and_the_poses_together(tmp_path):
    scene = create_scene(WEDGE)

    def move_object(fraction):
        scene.instances[0].transform = tairt.translate((-fraction, 0, 0))

    render_views(scene, tmp_path, "bop", CAMERAS[:1] * 4, progress=move_object)
    bop = BopScene(tmp_path)
    assert bop.poses[0] != bop.poses[3]
    expected = np.isfinite(bop.render_model(3, *bop.poses[3]))[HEIGHT:-HEIGHT, WIDTH:-WIDTH]
    assert np.array_equal(bop.read_mask("mask", 3, 0), expected)


def test_cluster_writes_the_same_files(tmp_path):
    options = {"n_workers": 1, "threads_per_worker": 2, "memory_limit": 0, "processes": False, "protocol": "tcp://"}
    with distributed.Client(**options, host="127.0.0.1", dashboard_address="127.0.0.1:0") as client:
        for annotations in ("coco", "bop"):
            render_views(create_table_scene(), tmp_path / "cluster" / annotations, annotations, client=client)
            render_views(create_table_scene(), tmp_path / "local" / annotations, annotations)
    assert read_tree(tmp_path / "cluster") == read_tree(tmp_path / "local")


def test_memory_does_not_hold_the_annotations_of_all_views(tmp_path):
    xyz = np.random.default_rng(0).uniform(-1, 1, (8000, 3))
    scene = create_scene(tairt.Points(xyz, 0.006))
    camera = CAMERAS[0].resized((400, 300))
    render_views(scene, tmp_path / "warm", "coco", [camera])
    peaks = [
        measure_peak_bytes(lambda count=count: render_views(scene, tmp_path / str(count), "coco", [camera] * count))
        for count in (4, 40)
    ]
    assert peaks[1] < 1.2 * peaks[0]


@pytest.fixture
def model_directory(tmp_path):
    directory = tmp_path / "models"
    directory.mkdir()
    trimesh.creation.box((1, 2, 3)).export(directory / "box.ply")
    (directory / "broken.ply").write_text("not a model")
    trimesh.creation.icosahedron().export(directory / "gem.ply")
    return directory


def render_models(paths, directory, annotations, **options):
    options = {"outputs": "object", "depth_scale": 1000, "size": SIZE, "arch": ARCH} | options
    return tairt.render_models(paths, directory, annotations=annotations, **options)


@pytest.mark.parametrize("view_count", [None, 3])
def test_batch_of_models_is_one_coco_file_with_a_category_for_each_model(model_directory, tmp_path, view_count):
    report = render_models(model_directory, tmp_path / "out", "coco", views=view_count)
    assert len(report.failures) == 1
    truth = COCO(tmp_path / "out" / "annotations.json")
    assert read_categories(tmp_path / "out") == {"box": 1, "gem": 2}
    assert len(truth.imgs) == len(truth.anns) == 2 * (view_count or 1)
    for annotation in truth.anns.values():
        file_name = truth.imgs[annotation["image_id"]]["file_name"]
        assert file_name.startswith(truth.cats[annotation["category_id"]]["name"])
        assert np.array_equal(iio.imread(tmp_path / "out" / file_name), truth.annToMask(annotation))


def test_batch_of_models_is_one_bop_data_set_with_a_scene_for_each_model(model_directory, tmp_path):
    render_models(model_directory, tmp_path, "bop", sheet=tmp_path / "sheet.png")
    for scene_id, name in ((0, "box"), (2, "gem")):
        bop = BopScene(tmp_path, scene_id)
        (pose,) = bop.poses[0]
        assert bop.models_info[pose["obj_id"]]["category"] == name
        expected = np.isfinite(bop.render_model(0, pose))[HEIGHT:-HEIGHT, WIDTH:-WIDTH]
        assert np.array_equal(bop.read_mask("mask_visib", 0, 0), expected)


@pytest.mark.parametrize(
    "annotations, names",
    [("coco", ["box/view_0001.png", "gem/annotations.json"]), ("bop", ["box/train/000000/mask/000001_000000.png"])],
)
def test_data_set_of_models_restores_missing_files(model_directory, tmp_path, annotations, names):
    directory = tmp_path / "out"
    render_models(model_directory, directory, annotations, views=3, unit=True)
    expected = read_tree(directory)
    for name in names:
        (directory / name).unlink()
    assert render_models(model_directory, directory, annotations, views=3, unit=True).reused == 5
    assert read_tree(directory) == expected


def test_command_writes_bop_in_the_given_unit(command, model_directory, tmp_path):
    options = ("--annotations", "bop", "--millimeters-per-unit", 10, "--outputs", "depth", "--size", "32x32")
    status, stdout, messages = command("render", model_directory / "box.ply", "--views", 2, *options, "-o", "out")
    assert status == 0, messages
    assert stdout.split()[-1] == "out/"
    bop = BopScene(tmp_path / "out")
    assert len(bop.poses) == 2
    assert [bop.models_info[1][f"size_{axis}"] for axis in "xyz"] == [10, 20, 30]
