"""The jobs whose interrupted outputs are in tests/batch/data/first_release.

Commit 7fedb32 wrote those files: run this file as a script with that commit on PYTHONPATH, in an empty directory.
The scene is unlit, so that its images do not depend on the processor.
"""

import contextlib

import numpy as np

import tairt

IMAGE_COUNT = 4
FINISHED_COUNT = 2


def create_scene(color=0.5):
    scene = tairt.Scene(duration=1)
    scene.settings.fps = IMAGE_COUNT
    scene.camera = tairt.Camera.look_at((0, 0, 5), (0, 0, 0), size=(8, 8), ortho_height=8)
    square = tairt.Mesh([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]], [[0, 1, 2], [0, 2, 3]])
    instance = scene.add(square, tairt.Unlit(color))
    scene.animate(instance, transform=lambda time: tairt.translate((4 * time, 0, 0)))
    return scene


def run_job(name, scene, directory=".", **options):
    """Run the job `name`: "frames", "movie.mp4" or "views"."""
    if name != "views":
        return tairt.render_movie(scene, f"{directory}/{name}", **options)
    cameras = [tairt.Camera.look_at((x, 0, 5), (x, 0, 0), size=(8, 8), ortho_height=8) for x in np.arange(IMAGE_COUNT)]
    return tairt.render_views(scene, f"{directory}/{name}", cameras, outputs=("color", "instance"), **options)


def interrupt_job(fraction):
    """Raise `KeyboardInterrupt` from a progress callback once `FINISHED_COUNT` images are written."""
    if fraction >= FINISHED_COUNT / IMAGE_COUNT:
        raise KeyboardInterrupt


if __name__ == "__main__":
    for job_name in ("frames", "movie.mp4", "views"):
        with contextlib.suppress(KeyboardInterrupt):
            run_job(job_name, create_scene(), arch="cpu", progress=interrupt_job)
    tairt.render(create_scene(), arch="cpu").save("still.png")
