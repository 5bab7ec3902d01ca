"""The files of one image of a BOP data set: depth, masks, poses and visibility."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tairt.batch.annotations.annotator import Annotator, Labels, Record
from tairt.batch.tasks import RenderTask
from tairt.core.errors import error_context
from tairt.core.types import Array
from tairt.imaging.frame import list_image_aovs
from tairt.imaging.masks import CroppedMask, EncodedMask, encode_masks
from tairt.imaging.visualize import MAX_UINT16, quantize_aov_to_uint16
from tairt.io.cameras.bop import format_bop_camera
from tairt.io.images import LAYERED_SUFFIXES, encode_image

if TYPE_CHECKING:
    from tairt.rendering.renderer import Renderer

MASK_DIRECTORY_NAMES = ("mask", "mask_visib")
MAX_RELATIVE_DEPTH_STEP = 1e-3  # of the nearest object's depth; the background does not make the step coarser
MIN_SCORED_VISIBILITY = 0.1  # BOP's detection scores ignore a less visible object
EMPTY_BOX = (-1, -1, -1, -1)


def _select_depth_step(depth: Array, is_object: Array) -> float:
    """Return the length that one level of a 16-bit image stands for: a power of ten, in the unit of `depth` (H, W).

    The range covers all objects, and as much of the planes as it can without losing precision on the objects.
    """
    surface_depths = depth[np.isfinite(depth)]
    if not len(surface_depths):
        return 1.0
    object_depths = depth[is_object] if is_object.any() else surface_depths
    object_exponent = math.ceil(math.log10(object_depths.max() / MAX_UINT16))
    surface_exponent = math.ceil(math.log10(surface_depths.max() / MAX_UINT16))
    precise_exponent = math.floor(math.log10(object_depths.min() * MAX_RELATIVE_DEPTH_STEP))
    return 10.0 ** max(object_exponent, min(surface_exponent, precise_exponent))


def _to_bop_box(box: tuple[int, int, int, int]) -> tuple[int, int, int, int]:
    """Convert to the toolkit's convention, in which the size is the difference of the last and the first pixel."""
    x, y, width, height = box
    return x, y, width - 1, height - 1


def _compute_visibility(silhouette: CroppedMask, visible: EncodedMask | None, valid_count: int) -> Record:
    """Return an entry of scene_gt_info.json."""
    pixel_count = silhouette.count_pixels()
    visible_count = visible.area if visible else 0
    return {
        "bbox_obj": _to_bop_box(silhouette.compute_box()) if visible else EMPTY_BOX,
        "bbox_visib": _to_bop_box(visible.box) if visible else EMPTY_BOX,
        "px_count_all": pixel_count,
        "px_count_valid": valid_count,
        "px_count_visib": visible_count,
        "visib_fract": visible_count / pixel_count,
    }


@dataclass(frozen=True)
class BopAnnotator(Annotator):
    """Stores each output in a directory beside the task's path, which is SCENE_ID/IMAGE_ID.png.

    depth_scale: the levels of the depth image per scene unit, or None to fit each image.
    """

    millimeters_per_unit: float
    depth_scale: float | None

    def relocate_file(self, task: RenderTask, path: Path) -> Path:
        name = Path(path.stem).suffix[1:] or list_image_aovs(task.settings.outputs)[0]
        directory_name = "labels" if path.suffix in LAYERED_SUFFIXES else "rgb" if name == "color" else name
        if directory_name == "depth":
            return self._get_depth_path(task)  # BOP's depth image replaces the preview
        return path.parent / directory_name / f"{task.path.stem}{path.suffix}"

    def list_files(self, task: RenderTask) -> list[Path]:
        return list(dict.fromkeys([*super().list_files(task), self._get_depth_path(task)]))

    def _get_depth_path(self, task: RenderTask) -> Path:
        return task.path.parent / "depth" / f"{task.path.stem}.png"

    def _render_labels(self, task: RenderTask, renderer: "Renderer") -> Labels:
        from tairt.rendering.silhouettes import render_silhouettes

        assert self.objects
        with error_context(task.path):
            format_bop_camera(task.scene.get_camera(task.camera), self.millimeters_per_unit)
        frame = renderer.render(task.camera, settings=task.settings, outputs=("object", "depth"))
        scene = renderer._get_device_scene(renderer._take_snapshot().with_viewpoint(frame.camera.eye))
        object_ids = np.flatnonzero(self.objects.key_indices >= 0)
        return Labels(frame, dict(render_silhouettes(scene, frame.camera, object_ids)))

    def _quantize_depth(self, labels: Labels) -> tuple[Array, float]:
        """Return the uint16 depth image (H, W), and its millimeters per level."""
        assert self.objects
        if self.depth_scale is not None:
            levels = quantize_aov_to_uint16("depth", labels.frame.depth, self.depth_scale)
            return levels, self.millimeters_per_unit / self.depth_scale
        depth = labels.frame.depth.astype(np.float64) * self.millimeters_per_unit
        step = _select_depth_step(depth, np.append(self.objects.key_indices >= 0, False)[labels.frame.object])
        levels = np.rint(depth / step)
        return np.where(levels <= MAX_UINT16, levels, 0).astype(np.uint16), step

    def _encode_labels(self, task: RenderTask, labels: Labels) -> tuple[Record, dict[Path, bytes]]:
        objects = self.objects
        assert objects and objects.world_from_model is not None
        camera = labels.frame.camera
        camera_from_world = camera.camera_from_world
        with error_context(self._get_depth_path(task)):
            depth, depth_step = self._quantize_depth(labels)
        files = {self._get_depth_path(task): encode_image(depth, ".png")}
        visible_masks = encode_masks(labels.frame.object)
        poses: list[Record] = []
        visibilities = []
        annotations = []
        for object_id, silhouette in labels.silhouettes.items():
            mask = silhouette.clip_to_image(camera.size)
            visible_mask = mask._replace(pixels=mask.select_region(labels.frame.object) == object_id)
            # This also changes `silhouette`. The two traversals can round a ray that grazes an edge differently.
            mask.pixels[visible_mask.pixels] = True
            if not mask.pixels.any():
                continue
            mask_content = encode_image(mask.create_image(camera.size), ".png")
            is_unoccluded = np.array_equal(mask.pixels, visible_mask.pixels)
            visible_content = (
                mask_content if is_unoccluded else encode_image(visible_mask.create_image(camera.size), ".png")
            )
            for name, content in zip(MASK_DIRECTORY_NAMES, (mask_content, visible_content), strict=True):
                files[task.path.parent / name / f"{task.path.stem}_{len(poses):06}.png"] = content

            camera_from_model = camera_from_world @ objects.world_from_model[object_id]
            poses.append(
                {
                    "key": objects.keys[objects.key_indices[object_id]],
                    "cam_R_m2c": camera_from_model[:3, :3].ravel().tolist(),
                    "cam_t_m2c": (camera_from_model[:3, 3] * self.millimeters_per_unit).tolist(),
                    **objects.describe_object(object_id),
                }
            )
            visible = visible_masks.get(object_id)
            valid_count = int(np.count_nonzero(mask.select_region(depth)[mask.pixels]))
            visibilities.append(_compute_visibility(silhouette, visible, valid_count))
            if visible:
                annotation = objects.format_annotation(object_id, visible._replace(box=mask.compute_box()), camera.size)
                annotations.append(annotation | {"ignore": visibilities[-1]["visib_fract"] < MIN_SCORED_VISIBILITY})
        camera_fields = format_bop_camera(camera, self.millimeters_per_unit) | {"depth_scale": depth_step}
        return {
            "camera": camera_fields,
            "poses": poses,
            "visibilities": visibilities,
            "annotations": annotations,
        }, files
