"""What all queries share: batches, errors, `out`, `time`, `progress` and PyTorch tensors."""

import dataclasses

import numpy as np
import pytest

import tairt
from tairt.queries import batches, point_order
from tests.support.costs import measure_peak_bytes
from tests.support.helpers import ARCH, create_cube, create_icosphere, create_renderer, run_python

RAY_QUERIES = ["intersect", "occluded", "intersect_all"]
POINT_QUERIES = ["find_closest_points", "compute_winding_number", "contains_points", "compute_signed_distance"]
POINTS = np.random.default_rng(0).uniform(-1.2, 1.2, (5, 8, 3))
parametrize_queries = pytest.mark.parametrize("name", RAY_QUERIES + POINT_QUERIES)


def run_query(renderer, name, points, **options):
    """Run the query `name` at `points`, which are the origins of rays along +z."""
    return getattr(renderer, name)(points, *[(0, 0, 1)] * (name in RAY_QUERIES), **options)


def list_arrays(result):
    arrays = vars(result).values() if dataclasses.is_dataclass(result) else [result]
    return [array for array in arrays if array is not None]


def assert_same_results(actual, expected):
    for actual_array, expected_array in zip(list_arrays(actual), list_arrays(expected), strict=True):
        actual_array = actual_array if isinstance(actual_array, np.ndarray) else actual_array.cpu().numpy()
        np.testing.assert_array_equal(actual_array, expected_array, strict=True)


@pytest.fixture
def renderer():
    return create_renderer(create_icosphere())


@pytest.fixture(params=["cpu", "cuda:0"])
def device(request):
    torch = pytest.importorskip("torch")
    if request.param != "cpu" and not (ARCH == "cuda" and torch.cuda.is_available()):
        pytest.skip("CUDA tensors need a GPU and --arch cuda")
    return torch.device(request.param)


@parametrize_queries
def test_batches_report_progress_and_do_not_affect_results(renderer, name, monkeypatch):
    expected = run_query(renderer, name, POINTS.swapaxes(0, 1).copy())
    monkeypatch.setattr(batches, "MAX_BATCH_SIZE", 16)
    fractions = []
    assert_same_results(run_query(renderer, name, POINTS.swapaxes(0, 1), progress=fractions.append), expected)
    assert fractions == [0.4, 0.8, 1]


@pytest.mark.parametrize("name", POINT_QUERIES)
def test_sorting_points_does_not_affect_results(name, monkeypatch):
    points = np.random.default_rng(0).normal(size=(300, 3)) ** 3
    options = {"max_distance": np.linspace(0, 2, 300)} if name in (POINT_QUERIES[0], POINT_QUERIES[3]) else {}
    expected = run_query(create_renderer(create_icosphere()), name, points, **options)
    monkeypatch.setattr(point_order, "MIN_SORTED_COUNT", 100)
    monkeypatch.setattr(point_order, "MIN_CPU_NODE_COUNT", 0)
    assert_same_results(run_query(create_renderer(create_icosphere()), name, points, **options), expected)


@parametrize_queries
def test_no_rows_give_empty_results(renderer, name):
    assert all(len(array) == 0 for array in list_arrays(run_query(renderer, name, np.empty((0, 3)))))


@parametrize_queries
def test_out_receives_results(renderer, name):
    expected = run_query(renderer, name, POINTS)
    out = run_query(renderer, name, POINTS)
    for array in list_arrays(out):
        array[...] = 7
    result = run_query(renderer, name, POINTS, out=out)
    assert_same_results(out, expected)
    assert all(map(np.shares_memory, list_arrays(result), list_arrays(out)))


def test_out_may_be_max_distance(renderer):
    distances = np.full(POINTS.shape[:-1], 0.1, np.float32)
    expected = renderer.compute_signed_distance(POINTS, distances)
    assert_same_results(renderer.compute_signed_distance(POINTS, distances, out=distances), expected)


@parametrize_queries
def test_progress_must_be_callable(renderer, name):
    with pytest.raises(tairt.Error, match=r"progress: expected a function .*, got True"):
        run_query(renderer, name, POINTS, progress=True)


def test_out_of_all_hits_may_be_longer_but_not_shorter(renderer):
    out = renderer.intersect_all([(0, 0, -2), (0, 0, 0)], (0, 0, 1))
    hits = renderer.intersect_all([(0, 0, 2), (0, 0, 0)], (0, 0, 1), out=out)
    assert hits.ray_index.tolist() == [1] and out.ray_index[0] == 1
    with pytest.raises(tairt.Error, match="out: its arrays have 3 rows, and the rays have 4 hits"):
        renderer.intersect_all([(0, 0, -2)] * 2, (0, 0, 1), out=out)


@pytest.mark.parametrize(
    ("out", "message"),
    [
        (np.empty((5, 8)), "out: expected a NumPy array of float32, got a NumPy array of float64"),
        (np.empty(40, np.float32), r"out: expected shape \(5, 8\), got \(40,\)"),
        (np.empty((8, 5), np.float32).T, "out: expected a C-contiguous"),
        (np.broadcast_to(np.float32(0), (5, 8)), "got a read-only"),
        ([0], "got list"),
    ],
)
def test_invalid_out_is_refused(renderer, out, message):
    with pytest.raises(tairt.Error, match=message):
        renderer.compute_signed_distance(POINTS, out=out)


def test_out_without_details_is_refused_for_details(renderer):
    with pytest.raises(tairt.Error, match=r"out\.position: expected a NumPy array of float64, got NoneType"):
        renderer.intersect(POINTS, (0, 0, 1), details=True, out=renderer.intersect(POINTS, (0, 0, 1)))


@pytest.mark.parametrize("name", ["intersect_all", *POINT_QUERIES])
@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_error_names_argument_and_row(renderer, name, value, monkeypatch):
    monkeypatch.setattr(batches, "MAX_BATCH_SIZE", 16)
    argument = "origins" if name in RAY_QUERIES else "points"
    points = POINTS.copy()
    points[4, 5, 1] = value
    for invalid_points, message in (
        (points, rf"{value}.* in row \(4, 5\)$"),
        (points.reshape(-1, 3), "in row 37$"),
        (POINTS.reshape(-1, 3).T, r"got \(3, 40\)"),
        ([(0, 0, 0), (1, 2), (0, 0, 0)], r"3 numbers in row 1, got \(1, 2\)"),
    ):
        with pytest.raises(tairt.Error, match=f"^{argument}: .*{message}"):
            run_query(renderer, name, invalid_points)


def test_error_names_row_of_broadcast_argument(renderer):
    with pytest.raises(tairt.Error, match=r"^max_distance: .* got -1 in row 2$"):
        renderer.find_closest_points(POINTS, [1, 1, -1, 1, 1, 1, 1, 1])
    with pytest.raises(tairt.Error, match=r"^t_max: .* got nan$"):
        renderer.intersect_all(POINTS, (0, 0, 1), np.nan)


def test_queries_follow_edits_and_time():
    sphere = create_icosphere()
    renderer = create_renderer(sphere)
    instance = renderer.scene.instances[0]
    pole = sphere.vertices[0]
    assert renderer.compute_signed_distance(2 * pole) == pytest.approx(1)
    instance.shape = sphere.with_vertices(sphere.vertices * 3)  # refits the BVH, so its expansions are outdated
    assert renderer.compute_signed_distance(2 * pole) == pytest.approx(-1, abs=0.03)
    instance.shape = sphere.with_vertices(sphere.vertices * (1, 1, -0.3))
    assert renderer.compute_winding_number((0, 0, 0)) == pytest.approx(-1, abs=2e-3)
    instance.shape = create_cube()
    renderer.scene.animate(instance, translation=lambda time: (time, 0, 0))
    for name in RAY_QUERIES + POINT_QUERIES:
        expected = run_query(create_renderer((instance.shape, None, tairt.translate((0.5, 0, 0)))), name, POINTS)
        assert_same_results(run_query(renderer, name, POINTS, time=0.5), expected)


def test_primitive_is_index_in_file(tmp_path):
    path = tmp_path / "cloud.obj"
    path.write_text("v nan 0 0\nv 0 0 0\n")
    renderer = create_renderer(tairt.Sphere((9, 9, 9)), tairt.load_model(path, radius=1))
    for name in ("intersect", "intersect_all", "find_closest_points"):
        assert run_query(renderer, name, [(0.2, 0.2, 0)]).primitive.tolist() == [1]


def test_memory_mapped_points_stream_in_bounded_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "MAX_BATCH_SIZE", 1000)
    point_count = 50_000
    points = np.memmap(tmp_path / "points", np.float16, "w+", shape=(point_count, 3))
    distances = np.memmap(tmp_path / "distances", np.float32, "w+", shape=point_count)
    renderer = create_renderer(tairt.Sphere())
    renderer.compute_signed_distance(points[:1])
    assert measure_peak_bytes(lambda: renderer.compute_signed_distance(points, out=distances)) < distances.nbytes
    assert (distances == -1).all()


@parametrize_queries
def test_tensors_give_equal_tensors_on_their_device(renderer, name, device, monkeypatch):
    import torch

    monkeypatch.setattr(batches, "MAX_BATCH_SIZE", 16)
    renderer.scene.instances[0].transform = tairt.translate((0.1, 0, 0))
    options = {"details": True} if name.startswith("intersect") else {}
    for dtype in (torch.float64, torch.float32, torch.bfloat16):
        points = torch.tensor(POINTS, dtype=dtype, device=device, requires_grad=True).transpose(0, 1)
        expected = run_query(renderer, name, points.detach().double().cpu().numpy(), **options)
        result = run_query(renderer, name, points, **options)
        assert all(tensor.device == device for tensor in list_arrays(result))
        assert_same_results(result, expected)
    for tensor in list_arrays(result):
        tensor.fill_(7)
    run_query(renderer, name, points.detach().double().cpu().numpy(), out=result, **options)
    assert_same_results(result, expected)


def test_invalid_tensors_are_refused(renderer, device):
    import torch

    points = torch.zeros((4, 3), device=device)
    with pytest.raises(tairt.Error, match=r"out: expected a tensor of torch\.float32 on .*, got a NumPy array"):
        renderer.compute_signed_distance(points, out=np.empty(4, np.float32))
    with pytest.raises(tairt.Error, match="points: the tensor is on meta, and the renderer runs on"):
        renderer.contains_points(points.to("meta"))
    points[2, 0] = torch.nan
    with pytest.raises(tairt.Error, match=r"points: .* in row 2"):
        renderer.contains_points(points)


def test_queries_do_not_import_torch():
    pytest.importorskip("torch")
    code = "import sys, tairt; tairt.Renderer(tairt.Scene(), 'cpu').find_closest_points((0, 0, 0)); print(*sys.modules)"
    modules = run_python("-c", code).stdout.split()
    assert "tairt.queries.points" in modules and "torch" not in modules
