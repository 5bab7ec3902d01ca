"""An interrupted job resumes, also if the first release started it."""

import errno
import json
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

import tairt
from tairt.io.manifest import MANIFEST_NAME, compute_digest
from tests.support import resume_jobs
from tests.support.helpers import ARCH, create_icosphere, run_python
from tests.support.movie import FRAME_COUNT, create_movie_scene, read_directory_files
from tests.support.video_files import read_video_frames

FIRST_RELEASE_DIRECTORY = Path(__file__).parent / "data" / "first_release"
KILLED_JOB_SCRIPT = f"""
import os, signal, sys, tairt
from tests.support.movie import create_movie_scene

def kill_process(fraction):
    if fraction >= 0.5:
        os.kill(os.getpid(), signal.SIGKILL)

tairt.render_movie(create_movie_scene(), sys.argv[1], arch={ARCH!r}, progress=kill_process)
"""


def render_movie(path, scene=None, **options):
    return tairt.render_movie(scene or create_movie_scene(), path, arch=ARCH, **options)


def test_video_resumes_after_sigkill_with_identical_frames(tmp_path):
    cache_directory = tmp_path / ".a.mp4.frames"
    assert run_python("-c", KILLED_JOB_SCRIPT, tmp_path / "a.mp4").returncode == -signal.SIGKILL
    assert not (tmp_path / "a.mp4").exists()
    (cache_directory / "notes.txt").write_text("user content")
    (cache_directory / "frame_0000.frame").write_text("damaged")
    assert render_movie(tmp_path / "a.mp4").reused == FRAME_COUNT // 2 - 1
    render_movie(tmp_path / "b.mp4")
    np.testing.assert_array_equal(read_video_frames(tmp_path / "a.mp4"), read_video_frames(tmp_path / "b.mp4"))
    assert [path.name for path in cache_directory.iterdir()] == ["notes.txt"]


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
def test_frames_resume_after_a_write_fails_midway(tmp_path, monkeypatch, error):
    directory = tmp_path / "a"

    def fail_sixth_write(path, content, write_bytes=Path.write_bytes):
        if not (directory / "frame_0004.exr").exists():
            return write_bytes(path, content)
        write_bytes(path, content[:9])
        raise error

    options = {"format": "exr", "outputs": "color,depth"}
    with monkeypatch.context() as patch, pytest.raises((tairt.Error, KeyboardInterrupt)):
        patch.setattr(Path, "write_bytes", fail_sixth_write)
        render_movie(directory, **options)
    assert len(list(directory.iterdir())) == 6  # five frames and the manifest
    assert render_movie(directory, **options).reused == 5
    render_movie(tmp_path / "b", **options)
    assert read_directory_files(directory) == read_directory_files(tmp_path / "b")


def test_frame_is_reused_only_if_its_scene_settings_and_back_end_are_unchanged(tmp_path):
    def count_reused_frames(edit=lambda scene: None, **options):
        render_movie(tmp_path, frames=range(4))
        scene = create_movie_scene()
        edit(scene)
        return render_movie(tmp_path, scene, frames=range(4), **options).reused

    def change_recorded_arch(scene):
        path = tmp_path / MANIFEST_NAME
        path.write_text(path.read_text().replace(f'"{ARCH}"', '"cuda"' if ARCH == "cpu" else '"cpu"'))

    assert count_reused_frames() == 4
    assert count_reused_frames(samples=2) == 0
    assert count_reused_frames(change_recorded_arch) == 0
    assert count_reused_frames(lambda scene: setattr(scene.lights[0], "color", 0.9)) == 0
    assert count_reused_frames(lambda scene: setattr(scene.instances[0], "shape", create_icosphere(2))) == 0
    assert count_reused_frames(lambda scene: scene.animate(scene.lights[0], color=lambda t: 1 - (t > 0.05) / 2)) == 2
    assert count_reused_frames(lambda scene: (tmp_path / "frame_0001.png").unlink()) == 3


def test_partial_video_keeps_the_other_cached_frames(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        render_movie(tmp_path / "a.mp4", progress=resume_jobs.interrupt_job)
    render_movie(tmp_path / "a.mp4", frames=range(2))
    assert render_movie(tmp_path / "a.mp4").reused == FRAME_COUNT // 2 - 2
    assert [path.name for path in tmp_path.iterdir()] == ["a.mp4"]


@pytest.mark.parametrize("name", ["frames", "movie.mp4", "views"])
@pytest.mark.parametrize(("color", "expected_reused"), [(0.5, resume_jobs.FINISHED_COUNT), (0.25, 0)])
def test_job_of_first_release_is_completed(tmp_path, name, color, expected_reused):
    shutil.copytree(FIRST_RELEASE_DIRECTORY, tmp_path / "resumed")
    report = resume_jobs.run_job(name, resume_jobs.create_scene(color), tmp_path / "resumed", arch=ARCH)
    expected = resume_jobs.run_job(name, resume_jobs.create_scene(color), tmp_path / "new", arch=ARCH)
    assert (report.pictures, report.reused) == (resume_jobs.IMAGE_COUNT, expected_reused)
    assert [path.read_bytes() for path in report.files] == [path.read_bytes() for path in expected.files]
    assert not (tmp_path / "resumed" / f".{name}.frames").exists()


def test_frames_of_first_release_are_not_reused_if_this_back_end_renders_them_differently(tmp_path):
    shutil.copytree(FIRST_RELEASE_DIRECTORY, tmp_path, dirs_exist_ok=True)
    manifest_path = tmp_path / "frames" / MANIFEST_NAME
    first_entry, second_entry = map(json.loads, manifest_path.read_text().strip().splitlines())
    (tmp_path / "frames" / "frame_0000.png").write_bytes(b"other back end")
    first_entry["files"]["frame_0000.png"] = compute_digest(b"other back end")
    manifest_path.write_text(f"{json.dumps(first_entry)}\n{json.dumps(second_entry)}")
    assert resume_jobs.run_job("frames", resume_jobs.create_scene(), tmp_path, arch=ARCH).reused == 0


def test_default_output_replaces_a_still_of_first_release(command, tmp_path):
    (tmp_path / "renders").mkdir()
    path = Path(shutil.copy(FIRST_RELEASE_DIRECTORY / "still.png", tmp_path / "renders" / "demo.png"))
    assert command("render", "--size", "8x8", "--outputs", "depth")[0] == 0
    assert path.read_bytes() != (FIRST_RELEASE_DIRECTORY / "still.png").read_bytes()
