"""Renders views of GLB files with Cycles, in one Blender process. Blender runs this file, with its own Python:

    blender --background --factory-startup --python cycles_job.py -- JOB.json

The job lists models, each with its normalizing matrix, its lights and its renders, in tairt's world space. The times
are written to the job's `result_path`. Each model is imported once, and all its renders share persistent data.
"""

import json
import math
import sys
import time
from pathlib import Path
from typing import Any

import bpy
from mathutils import Matrix, Vector

GLTF_FROM_BLENDER = Matrix.Rotation(-math.pi / 2, 4, "X")  # undoes the importer's rotation to +z up
BLENDER_FROM_ENVMAP = Matrix([(0, 0, -1), (-1, 0, 0), (0, 1, 0)])  # the axes of a latitude-longitude image


def _add_object(name: str, data: Any) -> Any:
    scene_object = bpy.data.objects.new(name, data)
    bpy.context.scene.collection.objects.link(scene_object)
    return scene_object


def _create_scene(job: dict[str, Any]) -> None:
    bpy.ops.wm.read_factory_settings(use_empty=True)
    scene = bpy.context.scene
    scene.render.engine = "CYCLES"
    scene.render.resolution_x, scene.render.resolution_y = job["size"]
    scene.render.film_transparent = True
    scene.render.use_persistent_data = True
    scene.render.use_compositing = False
    scene.render.use_sequencer = False
    scene.render.dither_intensity = 0
    scene.render.image_settings.color_mode = "RGBA"
    scene.view_settings.view_transform = "Standard"
    scene.cycles.use_light_tree = False  # with two lights, it takes time and removes no noise
    for name in ("max_bounces", "diffuse_bounces", "glossy_bounces"):
        setattr(scene.cycles, name, job["bounce_count"] - 1)  # tairt counts direct lighting as a bounce

    scene.camera = _add_object("camera", bpy.data.cameras.new("camera"))
    scene.camera.data.sensor_fit = "VERTICAL"
    scene.camera.data.angle_y = math.radians(job["fov"])
    _add_object("key_light", bpy.data.lights.new("key_light", "AREA"))

    scene.world = bpy.data.worlds.new("world")
    scene.world.use_nodes = True
    tree = scene.world.node_tree
    coordinates, mapping, image = (
        tree.nodes.new(name) for name in ("ShaderNodeTexCoord", "ShaderNodeMapping", "ShaderNodeTexEnvironment")
    )
    mapping.inputs["Rotation"].default_value = (BLENDER_FROM_ENVMAP @ Matrix(job["envmap_from_world"])).to_euler()
    image.image = bpy.data.images.load(job["environment_path"])
    tree.links.new(coordinates.outputs["Generated"], mapping.inputs["Vector"])
    tree.links.new(mapping.outputs["Vector"], image.inputs["Vector"])
    tree.links.new(image.outputs["Color"], tree.nodes["Background"].inputs["Color"])


def _replace_model(model: dict[str, Any]) -> None:
    # Cycles would otherwise keep parts of the previous model, and take them for those of the new one.
    bpy.context.scene.render.use_persistent_data = False
    bpy.context.scene.render.use_persistent_data = True
    bpy.data.batch_remove([item for item in bpy.data.objects if item.name not in ("camera", "key_light")])
    bpy.data.orphans_purge(do_recursive=True)
    bpy.ops.import_scene.gltf(filepath=model["path"])
    roots = [item for item in bpy.data.objects if item.name not in ("camera", "key_light") and not item.parent]
    parent = _add_object("model", None)
    parent.matrix_world = Matrix(model["world_from_model"]) @ GLTF_FROM_BLENDER
    for root in roots:
        root.parent = parent

    description = model["key_light"]
    light = bpy.data.objects["key_light"]
    light.location = description["position"]
    light.rotation_euler = Vector(description["normal"]).to_track_quat("-Z", "Y").to_euler()
    light.data.size = description["size"]
    peak_radiance = max(description["radiance"])
    light.data.color = [channel / peak_radiance for channel in description["radiance"]]
    light.data.energy = peak_radiance * math.pi * description["size"] ** 2


def _render_view(view: dict[str, Any]) -> float:
    """Render and write one image, and return the seconds that this took."""
    start_time = time.perf_counter()
    scene = bpy.context.scene
    scene.camera.matrix_world = Matrix(view["transform_matrix"])
    scene.cycles.seed = view["seed"]
    scene.cycles.samples = view["sample_count"]
    scene.cycles.use_adaptive_sampling = view["noise_threshold"] > 0
    scene.cycles.adaptive_threshold = view["noise_threshold"]
    scene.cycles.use_denoising = view["denoise"]
    scene.render.filepath = view["image_path"]
    bpy.ops.render.render(write_still=True)
    return time.perf_counter() - start_time


def main() -> None:
    import _cycles

    job = json.loads(Path(sys.argv[-1]).read_text())
    _create_scene(job)
    view_seconds = []
    start_time = time.perf_counter()
    for model in job["models"]:
        _replace_model(model)
        view_seconds.append([_render_view(view) for view in model["views"]])
    result = {
        "version": bpy.app.version_string,
        "has_denoiser": _cycles.with_openimagedenoise,
        "has_embree": _cycles.with_embree,
        "seconds": time.perf_counter() - start_time,
        "view_seconds": view_seconds,
    }
    Path(job["result_path"]).write_text(json.dumps(result))


if __name__ == "__main__":
    main()
