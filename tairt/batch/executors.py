"""Executors run a job's tasks, in this process or on the workers of a Dask cluster."""

import threading
import time
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from tairt.batch.frame_cache import CACHED_FRAME_SUFFIX, encode_cached_frame
from tairt.batch.model_tasks import ModelTask
from tairt.batch.options import JobOptions
from tairt.batch.serialization import Asset, AssetRegistry, SerializedTask, deserialize_task
from tairt.batch.tasks import RenderTask, freeze_task
from tairt.core import timing
from tairt.core.color import convert_to_rgb
from tairt.core.errors import Error
from tairt.core.types import Array
from tairt.imaging.frame import Frame
from tairt.io.images import read_image

if TYPE_CHECKING:
    import distributed

    from tairt.rendering.renderer import Renderer

WORKER_TIMEOUT_SECONDS = 60  # how long a cluster may be without a usable worker
POLL_INTERVAL_SECONDS = 1
PENDING_TASKS_PER_WORKER = 3


class ClusterError(Error):
    """Raised if the cluster cannot run any task, as opposed to the failure of one task."""


@dataclass(frozen=True)
class TaskResult:
    """The encoded files of one task, by file name, with the main file first."""

    files: dict[str, bytes]
    arch: str  # empty for reused files
    pixels: Array | None = None  # uint8 (H, W, 3) of a video frame that this process rendered


class TaskFuture[T](Protocol):
    """The part of the interface that the futures of `concurrent.futures` and of Dask share."""

    def done(self) -> bool: ...

    def result(self, timeout: float | None = None) -> T: ...


@dataclass(frozen=True)
class _FutureGroup:
    futures: list[Future[TaskResult]]

    def done(self) -> bool:
        return all(future.done() for future in self.futures)

    def result(self, timeout: float | None = None) -> list[TaskResult]:
        return [future.result(timeout) for future in self.futures]


class TaskRenderer:
    """Renders tasks one at a time with one `Renderer`, so that shapes common to their scenes are built once."""

    def __init__(self, arch: str) -> None:
        self._arch = arch
        self._renderer: Renderer | None = None
        self._lock = threading.Lock()

    def render_task(self, task: RenderTask) -> tuple[Frame, str]:
        """Return the frame, and the back end that rendered it."""
        from tairt.rendering.renderer import Renderer
        from tairt.rendering.shared_variants import share_variants

        with self._lock, share_variants(isinstance(task, ModelTask)):
            # With BVH refits, an image would depend on the tasks before it.
            self._renderer = self._renderer or Renderer(task.scene, self._arch, refit=False)
            self._renderer.scene = task.scene
            return task.render_frame(self._renderer), self._renderer.arch


def resolve_arch(arch: str) -> str:
    """Start Taichi in this process, and return the back end that `arch` selects."""
    from tairt.device.runtime import start_runtime

    return start_runtime(arch).arch


def _encode_result(task: RenderTask, frame: Frame, arch: str) -> TaskResult:
    if task.path.suffix == CACHED_FRAME_SUFFIX:
        with timing.measure_phase("write"):
            pixels = convert_to_rgb(frame.image(alpha=False))
            return TaskResult({task.path.name: encode_cached_frame(pixels)}, arch, pixels)
    return TaskResult(task.encode_frame(frame), arch)


class LocalExecutor:
    """Renders in the calling thread, and encodes in `encoder_count` other threads while the next task renders."""

    max_group_size = 1

    def __init__(self, arch: str, renderer: TaskRenderer | None = None, encoder_count: int = 1) -> None:
        self.max_pending_count = encoder_count + 1
        self._arch = arch
        self._renderer = renderer or TaskRenderer(arch)
        self._encoder = ThreadPoolExecutor(encoder_count)

    def resolve_archs(self) -> set[str]:
        return {resolve_arch(self._arch)}

    def submit_task(self, task: RenderTask, serialized: SerializedTask | None) -> Future[TaskResult]:
        if task.time is not None:
            task = serialized.frozen_task if serialized else freeze_task(task)
        return self._encoder.submit(_encode_result, task, *self._renderer.render_task(task))

    def submit_group(self, tasks: Sequence[RenderTask]) -> TaskFuture[list[TaskResult]]:
        return _FutureGroup([self.submit_task(task, None) for task in tasks])

    def wait_for_result[T](self, future: TaskFuture[T]) -> T:
        return future.result()

    def close(self) -> None:
        self._encoder.shutdown()


_worker_renderers: dict[str, TaskRenderer] = {}  # by requested arch
_worker_bundles: dict[str, list[object]] = {}


def _load_asset(asset: Asset) -> object:
    """Return the pixels for an image path, because a worker may not have the file, and any other `asset` unchanged."""
    return read_image(asset) if isinstance(asset, Path) else asset


def _hold_asset(asset: object) -> object:
    """Return `asset`. Unlike scattered data, the result of a task is recomputed if its worker is lost."""
    return asset


def _run_serialized_group(contents: list[bytes], arch: str, digests: list[str], *assets: object) -> list[TaskResult]:
    assets_by_digest = dict(zip(digests, assets, strict=True))
    tasks = [deserialize_task(content, assets_by_digest, _worker_bundles) for content in contents]
    with closing(LocalExecutor(arch, _worker_renderers.setdefault(arch, TaskRenderer(arch)))) as executor:
        return [replace(result, pixels=None) for result in executor.submit_group(tasks).result()]


def _run_serialized_task(contents: list[bytes], arch: str, digests: list[str], *assets: object) -> TaskResult:
    (result,) = _run_serialized_group(contents, arch, digests, *assets)
    return result


@dataclass(frozen=True)
class WorkerStatus:
    address: str
    is_running: bool  # false if it is paused or closing
    is_executing: bool


class DaskExecutor:
    """Sends each task to the least loaded worker. An asset is a Dask task of its own, copied once to each worker."""

    max_group_size = 16

    def __init__(self, client: "distributed.Client", arch: str, assets: AssetRegistry) -> None:
        self._client = client
        self._arch = arch
        self._assets = assets
        self._asset_futures: dict[str, distributed.Future] = {}
        self._assigned_workers: dict[distributed.Future, str | None] = {}
        try:
            client.wait_for_workers(1, timeout=WORKER_TIMEOUT_SECONDS)
        except TimeoutError:
            raise self._make_timeout_error(self._poll_workers()) from None
        self._poll_workers()

    @property
    def max_pending_count(self) -> int:
        return PENDING_TASKS_PER_WORKER * max(len(self._running_addresses), 1)

    def resolve_archs(self) -> set[str]:
        """Return the back ends of the workers."""
        if self._arch != "auto":
            return {self._arch}
        futures = [
            self._client.submit(resolve_arch, self._arch, pure=False, workers=[address], allow_other_workers=True)
            for address in self._running_addresses
        ]
        futures = futures or [self._client.submit(resolve_arch, self._arch, pure=False)]
        transfers = [self._start_transfer(future) for future in futures]
        for transfer in transfers:
            self._wait_until_done(transfer)
        return {transfer.result() for transfer in transfers if not transfer.cancelled() and not transfer.exception()}

    def submit_task(self, task: RenderTask, serialized: SerializedTask | None) -> TaskFuture[TaskResult]:
        return self._submit_call(_run_serialized_task, [serialized or SerializedTask(task, self._assets)])

    def submit_group(self, tasks: Sequence[RenderTask]) -> TaskFuture[list[TaskResult]]:
        """Send `tasks` to one worker, so that only it receives and builds the shapes that they share."""
        return self._submit_call(_run_serialized_group, [SerializedTask(task, self._assets) for task in tasks])

    def _submit_call[T](self, function: Callable[..., T], tasks: Sequence[SerializedTask]) -> TaskFuture[T]:
        contents = [task.content for task in tasks]
        assets = {digest: asset for task in tasks for digest, asset in task.assets.items()}
        if time.monotonic() - self._poll_time > POLL_INTERVAL_SECONDS:
            self._poll_workers()
        task_counts = Counter(address for future, address in self._assigned_workers.items() if not future.done())
        address = min(self._running_addresses, key=task_counts.__getitem__, default=None)
        placement = {"workers": [address], "allow_other_workers": True} if address else {}
        new_assets = {
            digest: _load_asset(asset) for digest, asset in assets.items() if digest not in self._asset_futures
        }
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            self._asset_futures = {
                digest: self._asset_futures.get(digest)
                or self._client.submit(_hold_asset, new_assets[digest], key=f"asset-{digest}", **placement)
                for digest in assets
            }
            arguments = (contents, self._arch, list(self._asset_futures), *self._asset_futures.values())
            future = self._client.submit(function, *arguments, pure=False, **placement)
        self._assigned_workers[future] = address
        return future

    def wait_for_result[T](self, future: TaskFuture[T]) -> T:
        from distributed import KilledWorker

        try:
            result = self._fetch_result(future)
        except KilledWorker as error:
            raise Error("every worker that ran this image died; the workers may need more memory") from error
        except (CancelledError, OSError) as error:
            raise ClusterError("the connection to the cluster was lost") from error
        del self._assigned_workers[future]
        return result

    def close(self) -> None:
        """Cancel the pending tasks, which the traceback of an exception would otherwise keep alive."""
        for future in (*self._assigned_workers, *self._asset_futures.values()):
            future.release()
        self._assigned_workers.clear()
        self._asset_futures.clear()

    def _start_transfer(self, future: "distributed.Future") -> Future:
        """Return a future of the result in this process. A finished task runs again if its worker is lost first."""
        import asyncio  # which a job without a cluster does not need

        return asyncio.run_coroutine_threadsafe(
            self._client.gather(future, asynchronous=True), self._client.loop.asyncio_loop
        )

    def _fetch_result(self, future: "distributed.Future") -> Any:
        transfer = self._start_transfer(future)
        self._wait_until_done(transfer)
        return transfer.result()

    def _wait_until_done(self, transfer: Future) -> None:
        """Wait for `transfer`. Raise `ClusterError` if workers are missing or paused, and none executes anything."""
        deadline = time.monotonic() + WORKER_TIMEOUT_SECONDS
        while not transfer.done():
            if not wait([transfer], timeout=POLL_INTERVAL_SECONDS).done:
                workers = self._poll_workers()
                are_all_running = bool(workers) and all(worker.is_running for worker in workers)
                if are_all_running or any(worker.is_executing for worker in workers):
                    deadline = time.monotonic() + WORKER_TIMEOUT_SECONDS
                elif time.monotonic() > deadline:
                    transfer.cancel()
                    raise self._make_timeout_error(workers)

    def _poll_workers(self) -> list[WorkerStatus]:
        workers = [
            WorkerStatus(
                address,
                is_running=info["status"] == "running",
                is_executing=bool(info["metrics"].get("task_counts", {}).get("executing")),
            )
            for address, info in self._client.scheduler_info(n_workers=-1)["workers"].items()
        ]
        self._running_addresses = [worker.address for worker in workers if worker.is_running]
        self._poll_time = time.monotonic()
        return workers

    @staticmethod
    def _make_timeout_error(workers: list[WorkerStatus]) -> ClusterError:
        if not workers:
            return ClusterError(f"the cluster has had no worker for {WORKER_TIMEOUT_SECONDS} s")
        paused_count = sum(not worker.is_running for worker in workers)
        return ClusterError(
            f"the cluster has run no task for {WORKER_TIMEOUT_SECONDS} s, because {paused_count} of {len(workers)} "
            "workers are paused; start them with a higher --memory-limit, or with 0"
        )


def create_executor(options: JobOptions, assets: AssetRegistry, encoder_count: int = 1) -> DaskExecutor | LocalExecutor:
    if options.client:
        return DaskExecutor(options.client, options.arch, assets)
    return LocalExecutor(options.arch, encoder_count=encoder_count)
