"""Reads a BOP data set, and renders its models in their poses by brute force, as the BOP toolkit's scripts do."""

import json

import imageio.v3 as iio
import numpy as np
import trimesh


class BopScene:
    """The files of one scene. Attributes: `poses`, `infos` and `cameras` by image id, and `models_info` by model id."""

    def __init__(self, root, scene_id=0):
        self.root = root
        self.directory = root / "train" / f"{scene_id:06}"
        self.poses = _read_json(self.directory / "scene_gt.json")
        self.infos = _read_json(self.directory / "scene_gt_info.json")
        self.cameras = _read_json(self.directory / "scene_camera.json")
        self.models_info = _read_json(root / "models" / "models_info.json")

    def read_model(self, model_id):
        return trimesh.load(self.root / "models" / f"obj_{model_id:06}.ply", process=False)

    def read_depth(self, image_id):
        """Return the depth (H, W) in millimeters."""
        levels = iio.imread(self.directory / "depth" / f"{image_id:06}.png")
        assert levels.dtype == np.uint16
        return levels * self.cameras[image_id]["depth_scale"]

    def read_mask(self, directory_name, image_id, index):
        pixels = iio.imread(self.directory / directory_name / f"{image_id:06}_{index:06}.png")
        assert pixels.dtype == np.uint8 and set(np.unique(pixels)) <= {0, 255}
        return pixels > 0

    def transform_model(self, pose):
        """Return the model of an entry of scene_gt.json in camera space."""
        model = self.read_model(pose["obj_id"])
        model.vertices = model.vertices @ np.reshape(pose["cam_R_m2c"], (3, 3)).T + pose["cam_t_m2c"]
        return model

    def render_model(self, image_id, pose):
        """Return the depth (3 H, 3 W) of one model, with the image in the middle and inf for a miss."""
        height, width = self.read_depth(image_id).shape
        columns, rows = np.meshgrid(np.arange(-width, 2 * width), np.arange(-height, 2 * height))
        pixels = np.stack([columns.ravel(), rows.ravel(), np.ones(rows.size)])
        intrinsics = np.reshape(self.cameras[image_id]["cam_K"], (3, 3))
        depth = np.full(rows.size, np.inf)
        for triangle in self.transform_model(pose).triangles:
            weights = np.linalg.inv(intrinsics @ triangle.T) @ pixels  # barycentric coordinates over the depth
            is_hit = (weights >= 0).all(axis=0)
            depth[is_hit] = np.minimum(depth[is_hit], 1 / weights[:, is_hit].sum(axis=0))
        return depth.reshape(rows.shape)


def _read_json(path):
    return {int(key): value for key, value in json.loads(path.read_text()).items()}


def read_tree(directory):
    """Return the bytes of each file under `directory` by its relative path, without hidden files."""
    paths = {path.relative_to(directory).as_posix(): path for path in directory.rglob("*") if path.is_file()}
    return {name: path.read_bytes() for name, path in paths.items() if "/." not in f"/{name}"}
