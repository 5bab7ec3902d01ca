import os
import signal
import socket

import distributed
import imageio.v3 as iio
import pytest

import tairt
from tairt.batch import executors
from tairt.batch.serialization import AssetRegistry
from tests.support.helpers import ARCH, ASSETS, create_square
from tests.support.movie import FRAME_COUNT, create_movie_scene, read_directory_files
from tests.support.sample_files import IMAGE


@pytest.fixture(scope="module")
def client():
    with tairt.local_cluster(2) as client:
        yield client


@pytest.fixture
def threaded_client():
    """A client of one worker with four threads, in this process."""
    options = {"n_workers": 1, "threads_per_worker": 4, "memory_limit": 0, "processes": False, "protocol": "tcp://"}
    with distributed.Client(**options, host="127.0.0.1", dashboard_address="127.0.0.1:0") as client:
        yield client


def pause_worker(dask_worker):
    dask_worker.status = distributed.Status.paused


def test_frames_equal_local_frames_after_a_worker_is_killed(client, tmp_path):
    process_ids = list(client.run(os.getpid).values())[:1]
    assert all(address.startswith("tcp://127.0.0.1") for address in client.nthreads())

    def kill_worker(fraction):
        if fraction > 0.3 and process_ids:
            os.kill(process_ids.pop(), signal.SIGKILL)

    options = {"arch": ARCH, "samples": 4, "shutter": 0.02}
    tairt.render_movie(create_movie_scene(), tmp_path / "cluster", client=client, progress=kill_worker, **options)
    tairt.render_movie(create_movie_scene(), tmp_path / "local", **options)
    assert not process_ids
    assert read_directory_files(tmp_path / "cluster") == read_directory_files(tmp_path / "local")


def test_workers_need_no_access_to_texture_files(client, tmp_path, monkeypatch):
    texture_path = tmp_path / "texture.png"
    iio.imwrite(texture_path, IMAGE)
    scene = tairt.in_studio(create_square(), material=tairt.Material(texture=texture_path), size=(32, 32))
    options = {"cameras": tairt.views(scene, 5), "outputs": "albedo", "arch": ARCH}
    tairt.render_views(scene, tmp_path / "local", **options)

    def submit_without_texture(*arguments, submit=client.submit, **keywords):
        texture_path.unlink(missing_ok=True)  # this process has read it by the first submission
        return submit(*arguments, **keywords)

    monkeypatch.setattr(client, "submit", submit_without_texture)
    tairt.render_views(scene, tmp_path / "cluster", client=client, **options)
    assert read_directory_files(tmp_path / "cluster") == read_directory_files(tmp_path / "local")


def test_render_models_on_a_cluster_continues_after_a_missing_file(client, tmp_path):
    paths = [ASSETS / "horse.ply", "missing.ply"]
    report = tairt.render_models(paths, tmp_path, client=client, outputs="depth", size=(8, 8))
    assert (report.pictures, len(report.failures)) == (1, 1)


def test_multithreaded_worker_renders_local_frames_and_reuses_them(threaded_client, tmp_path):
    tairt.render_movie(create_movie_scene(), tmp_path / "cluster", client=threaded_client, arch=ARCH)
    tairt.render_movie(create_movie_scene(), tmp_path / "local", arch=ARCH)
    assert read_directory_files(tmp_path / "cluster") == read_directory_files(tmp_path / "local")
    assert tairt.render_movie(create_movie_scene(), tmp_path / "local", client=threaded_client).reused == FRAME_COUNT


@pytest.mark.parametrize(
    ("disable_worker", "message"),
    [
        (lambda client: client.cluster.scale(0), "has had no worker"),
        (lambda client: client.run(pause_worker), "1 of 1 workers are paused"),
    ],
    ids=["closed", "paused"],
)
def test_job_without_usable_workers_fails_and_resumes(threaded_client, tmp_path, monkeypatch, disable_worker, message):
    monkeypatch.setattr(executors, "WORKER_TIMEOUT_SECONDS", 2)

    def disable_after_first_frame(fraction):
        if fraction == 1 / FRAME_COUNT:
            disable_worker(threaded_client)

    with pytest.raises(tairt.Error, match=message):
        tairt.render_movie(
            create_movie_scene(), tmp_path, client=threaded_client, arch=ARCH, progress=disable_after_first_frame
        )
    report = tairt.render_movie(create_movie_scene(), tmp_path, arch=ARCH)
    assert 0 < report.reused < report.pictures == FRAME_COUNT


def test_result_that_is_lost_with_the_last_worker_is_an_error(threaded_client, monkeypatch):
    monkeypatch.setattr(executors, "WORKER_TIMEOUT_SECONDS", 1)
    executor = executors.DaskExecutor(threaded_client, ARCH, AssetRegistry())
    future = threaded_client.submit(abs, -1)
    distributed.wait(future)
    threaded_client.cluster.sync(threaded_client.cluster.workers[0].close)
    with pytest.raises(tairt.Error, match="has had no worker"):
        executor._fetch_result(future)


def test_render_models_does_not_continue_without_usable_workers(threaded_client, tmp_path, monkeypatch):
    monkeypatch.setattr(executors, "WORKER_TIMEOUT_SECONDS", 1)
    options = {"client": threaded_client, "arch": ARCH, "outputs": "depth", "size": (8, 8)}
    with pytest.raises(tairt.Error, match="paused"):
        tairt.render_models(
            [ASSETS / "horse.ply"] * 8, tmp_path, progress=lambda _: threaded_client.run(pause_worker), **options
        )


def test_unreachable_scheduler_is_a_one_line_error(command):
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        status, _, errors = command("render", "--scheduler", f"127.0.0.1:{unused_socket.getsockname()[1]}")
    assert (status, len(errors)) == (1, 1)
    assert "cannot connect to a Dask scheduler" in errors[0]
