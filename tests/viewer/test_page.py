"""The page in headless Chromium, against viewers that the tests start on the loopback address."""

import asyncio
import contextlib
import shlex
import shutil
import socket
import threading
from urllib.parse import urlsplit

import numpy as np
import pytest
import trimesh
from playwright.sync_api import expect, sync_playwright

import tairt
from tairt.core import timing
from tairt.viewer.view_renderer import ViewRenderer
from tests.support.helpers import ASSETS, create_cube, read_integer_image
from tests.support.viewer_client import TIMEOUT_SECONDS, wait_until

CHROMIUM_PATH = shutil.which("chromium") or shutil.which("chromium-browser")
CHROMIUM_ARGUMENTS = [
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync",
]  # fmt: skip
DESKTOP = {"viewport": {"width": 1100, "height": 760}}
PHONE = {"viewport": {"width": 390, "height": 780}, "has_touch": True, "is_mobile": True}
CLIPBOARD_PERMISSIONS = ["clipboard-read", "clipboard-write"]
MARKUP = "<img src=x onerror=document.title=1>"

pytestmark = pytest.mark.skipif(CHROMIUM_PATH is None, reason="chromium is not on PATH")
expect.set_options(timeout=1000 * TIMEOUT_SECONDS)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM_PATH, args=CHROMIUM_ARGUMENTS)


@pytest.fixture
def open_page(browser, start_viewer):
    """Return a function that opens a URL. No page may raise an exception or make a request outside that URL."""
    problems = []
    with contextlib.ExitStack() as stack:

        def open_url(url, device=DESKTOP, waits_for_image=True):
            context = stack.enter_context(browser.new_context(permissions=CLIPBOARD_PERMISSIONS, **device))
            page = context.new_page()
            page.set_default_timeout(1000 * TIMEOUT_SECONDS)
            page.on("pageerror", lambda error: problems.append(error))
            page.on("request", lambda request: request.url.startswith((url, "blob:")) or problems.append(request.url))
            page.goto(url)
            if waits_for_image:
                wait_for_image(page)
            return page

        yield open_url
    assert not problems


def wait_for_image(page):
    expect(page.locator("#status")).to_contain_text("Converged")
    expect(page.locator("#image")).to_have_attribute("data-is-final", "true")


@contextlib.contextmanager
def expect_new_image(page):
    frame_index = page.get_attribute("#image", "data-frame-index")
    yield
    expect(page.locator("#image")).not_to_have_attribute("data-frame-index", frame_index)
    wait_for_image(page)


def get_center(page):
    box = page.locator("#image").bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def drag_mouse(page, dx, dy, button="left"):
    x, y = get_center(page)
    with expect_new_image(page):
        page.mouse.move(x, y)
        page.mouse.down(button=button)
        page.mouse.move(x + dx, y + dy, steps=3)
        page.mouse.up(button=button)


def drag_fingers(page, starts, ends):
    """Move one finger for each of `starts` to its entry of `ends`. Both are offsets from the image's center."""
    session = page.context.new_cdp_session(page)
    x, y = get_center(page)
    with expect_new_image(page):
        for event_type, offsets in (("touchStart", starts), ("touchMove", ends), ("touchEnd", [])):
            points = [{"x": x + dx, "y": y + dy, "id": index} for index, (dx, dy) in enumerate(offsets)]
            session.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": points})


def get_direction(camera):
    return camera.world_from_camera[:3, 2]


def project_origin(camera):
    return camera.project((0, 0, 0))[0]


@contextlib.contextmanager
def forward_port(port):
    """Yield another loopback port whose connections are relayed to `port`, as by `ssh -L`."""

    async def copy_stream(reader, writer):
        with contextlib.suppress(ConnectionError), contextlib.closing(writer):
            while data := await reader.read(1 << 16):
                writer.write(data)

    async def relay_connection(reader, writer):
        target_reader, target_writer = await asyncio.open_connection("127.0.0.1", port)
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.gather(copy_stream(reader, target_writer), copy_stream(target_reader, writer))

    async def serve_connections():
        with contextlib.closing(await asyncio.start_server(relay_connection, sock=listener)):
            await asyncio.to_thread(is_stopping.wait)

    listener = socket.create_server(("127.0.0.1", 0))
    is_stopping = threading.Event()
    thread = threading.Thread(target=asyncio.run, args=(serve_connections(),))
    thread.start()
    try:
        yield listener.getsockname()[1]
    finally:
        is_stopping.set()
        thread.join()


def test_copied_command_gives_the_transparent_figure_with_a_color_bar(
    start_viewer, open_page, model_directory, command
):
    viewer = start_viewer(model_directory)
    page = open_page(viewer.url)
    page.get_by_label("File", exact=True).select_option("cone.stl")
    expect(page.locator("#statistics")).to_have_text("24 triangles")
    page.get_by_label("Color by").select_option("z")
    page.get_by_label("Color bar").check()
    page.get_by_label("Transparent").check()
    page.get_by_label("Height").fill("100")
    page.get_by_label("Width").fill("160")
    page.get_by_label("Width").press("Enter")
    expect(page.locator("#status")).to_contain_text("160 \N{MULTIPLICATION SIGN} 100")
    drag_mouse(page, 80, 30)
    page.get_by_role("button", name="Copy").click()
    wait_until(lambda: page.evaluate("navigator.clipboard.readText()"))
    arguments = shlex.split(page.evaluate("navigator.clipboard.readText()"))[1:]
    assert command(*arguments)[::2] == (0, [])

    figure = read_integer_image("renders/cone.png")
    assert figure.shape == (100, 160, 4)
    assert figure[0, 0, 3] == 0
    assert command(*(word for word in arguments if word != "--colorbar"), "-o", "plain.png")[0] == 0
    is_bar = (figure[..., 3] == 255) & (read_integer_image("plain.png")[..., 3] < 255)
    bar_colors = figure[is_bar][:, :3]
    for end_color in ((0x44, 0x01, 0x54), (0xFD, 0xE7, 0x25)):  # of viridis
        assert np.abs(bar_colors - end_color).max(axis=1).min() < 10
    with page.expect_download() as download:
        page.get_by_role("button", name="Download PNG").click()
    assert download.value.suggested_filename == "cone.png"
    np.testing.assert_array_equal(read_integer_image(download.value.path()), figure)


def test_mouse_and_keyboard_orbit_pan_zoom_pick_and_reset(start_viewer, open_page, model_path):
    viewer = start_viewer(model_path, up="z")
    page = open_page(viewer.url)
    initial = viewer.camera
    drag_mouse(page, 60, 20)
    orbited = viewer.camera
    assert orbited.focus == pytest.approx(initial.focus, rel=1e-5)
    assert np.cross(initial.eye, orbited.eye)[2] < 0 and orbited.eye[2] > initial.eye[2]
    assert orbited.world_from_camera[2, 0] == pytest.approx(0, abs=1e-9)  # no roll about +z

    drag_mouse(page, 60, 0, "right")
    panned = viewer.camera
    np.testing.assert_allclose(get_direction(panned), get_direction(orbited), atol=1e-5)
    pixel_offset = 60 * 48 / page.locator("#image").bounding_box()["width"]
    np.testing.assert_allclose(project_origin(panned) - project_origin(orbited), (pixel_offset, 0), atol=0.3)

    with expect_new_image(page):
        page.mouse.wheel(0, -200)
    assert viewer.camera.focus < 0.9 * panned.focus
    with expect_new_image(page):
        page.keyboard.press("ArrowLeft")
    assert not np.allclose(get_direction(viewer.camera), get_direction(panned))
    with expect_new_image(page):
        page.get_by_role("button", name="Reset view").click()
    np.testing.assert_array_equal(viewer.camera.world_from_camera, initial.world_from_camera)

    x, y = get_center(page)
    page.mouse.click(x + 60, y)
    expect(page.locator("#hit dt")).to_have_text(["Instance", "Primitive", "Position", "Pixel"])
    position = np.array(page.locator("#hit dd").nth(2).inner_text().split(","), float)
    assert np.abs(position / (1, 0.5, 0.75)).max() == pytest.approx(1, abs=1e-3)  # on the box
    page.wait_for_timeout(500)
    with expect_new_image(page):
        page.mouse.dblclick(x + 60, y)
    np.testing.assert_allclose(viewer.camera.project(position)[0], (23.5, 15.5), atol=0.01)
    expect(page.locator("#hit")).to_be_hidden()


def test_touch_orbits_pinches_and_pans_on_a_phone(start_viewer, open_page, model_path):
    viewer = start_viewer(model_path)
    page = open_page(viewer.url, PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]
    initial = viewer.camera
    drag_fingers(page, [(0, 0)], [(50, 0)])
    orbited = viewer.camera
    assert get_direction(orbited) @ get_direction(initial) < 0.95
    drag_fingers(page, [(-40, 0), (40, 0)], [(-80, 0), (80, 0)])
    assert viewer.camera.focus == pytest.approx(orbited.focus / 2, rel=1e-3)
    zoomed = viewer.camera
    drag_fingers(page, [(-40, 0), (40, 0)], [(-40, 40), (40, 40)])
    np.testing.assert_allclose(get_direction(viewer.camera), get_direction(orbited), atol=1e-5)
    assert project_origin(viewer.camera)[1] > project_origin(zoomed)[1] + 2


def test_tabs_share_the_view_and_survive_a_reload_and_a_port_forward(start_viewer, open_page, model_path):
    viewer = start_viewer(model_path)
    page = open_page(viewer.url)
    url = urlsplit(viewer.url)
    with forward_port(url.port) as port:
        forwarded_page = open_page(f"http://localhost:{port}{url.path}")
        with expect_new_image(page):
            drag_mouse(forwarded_page, 50, 0)
            forwarded_page.get_by_label("Normal").check()
        expect(page.get_by_label("Normal")).to_be_checked()
        snippet = page.locator("#snippet").text_content()
        assert "--outputs normal" in snippet
        forwarded_page.reload()
        wait_for_image(forwarded_page)
        assert forwarded_page.locator("#snippet").text_content() == snippet
    expect(forwarded_page.locator("#error")).to_contain_text("connection to tairt is lost")
    expect(page.locator("#error")).to_be_hidden()


def test_page_shows_compiling_loading_errors_and_reconnects(start_viewer, open_page, model_path, monkeypatch):
    can_continue = threading.Event()
    render_stage = ViewRenderer.render_stage
    load_model = tairt.load

    def compile_and_render(*arguments):
        if not can_continue.is_set():
            for listener in timing.first_compile_listeners:
                listener()
        assert can_continue.wait(TIMEOUT_SECONDS)
        return render_stage(*arguments)

    viewer = start_viewer(model_path)
    monkeypatch.setattr(ViewRenderer, "render_stage", compile_and_render)
    monkeypatch.setattr(
        "tairt.viewer.sources.load", lambda path, **options: can_continue.wait() and load_model(path, **options)
    )
    page = open_page(viewer.url, waits_for_image=False)
    expect(page.locator("#activity")).to_contain_text("Compiling kernels")
    can_continue.set()
    wait_for_image(page)

    can_continue.clear()
    page.get_by_label("Material").select_option("plastic")
    expect(page.locator("#activity")).to_contain_text("Loading")
    model_path.write_text("ply\nformat ascii 1.0\nend_header\n")
    can_continue.set()
    expect(page.locator("#error")).to_contain_text("box.ply")
    with expect_new_image(page):
        trimesh.creation.box().export(model_path)
    expect(page.locator("#error")).to_be_hidden()

    (web_socket,) = viewer._server._sockets
    asyncio.run_coroutine_threadsafe(web_socket.close(), viewer._server._loop)
    wait_until(lambda: viewer._server._sockets - {web_socket})
    wait_for_image(page)
    drag_mouse(page, 30, 0)
    viewer.close()
    expect(page.locator("#status")).to_have_text("Disconnected")


def test_download_shows_progress_and_can_be_cancelled(start_viewer, open_page, model_path):
    viewer = start_viewer(model_path, samples=1 << 20, time_limit=1000)
    page = open_page(viewer.url, waits_for_image=False)
    page.get_by_role("button", name="Download PNG").click()
    expect(page.get_by_role("dialog")).to_contain_text("Rendering 48 \N{MULTIPLICATION SIGN} 32 pixels")
    expect(page.locator("#download-progress")).not_to_have_attribute("value", "0")
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("#status")).to_have_text("Refining")


def test_timeline_scrubs_and_plays(start_viewer, open_page):
    page = open_page(start_viewer(ASSETS / "wave.glb", material="clay").url)
    with expect_new_image(page):
        page.get_by_label("Time").fill("0.5")
    expect(page.locator("#snippet")).to_contain_text("--time 0.5 ")
    page.get_by_role("button", name="Play").click()
    expect(page.locator("#snippet")).not_to_contain_text("--time 0.5 ")
    page.get_by_role("button", name="Play").click()
    wait_for_image(page)


def test_names_with_markup_stay_text(start_viewer, open_page, model_path):
    model_path.with_name(f"{MARKUP}.ply").write_text("ply")
    page = open_page(start_viewer(model_path.parent).url, waits_for_image=False)
    expect(page.locator("#error")).to_contain_text(MARKUP)
    expect(page.locator("#file option").first).to_have_text(f"{MARKUP}.ply")
    assert page.locator("img").count() == 1  # the logo

    scene = tairt.in_studio(tairt.Instance(create_cube(), name=MARKUP))
    scene.cameras[MARKUP] = scene.camera
    page = open_page(start_viewer(scene).url)
    page.mouse.click(*get_center(page))
    expect(page.locator("#hit dd").first).to_have_text(MARKUP)
    expect(page.locator("[name=camera] option").last).to_have_text(MARKUP)
    assert page.locator("img").count() == 1
