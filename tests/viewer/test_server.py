"""The server admits only its own page, and survives bad input. Every request goes to a viewer that the test starts."""

import http.client
import socket
from urllib.parse import urlsplit

import pytest

import tairt
from tests.support.helpers import ROOT

STATIC_DIRECTORY = ROOT / "tairt" / "viewer" / "static"
UPGRADE_HEADERS = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "MDEyMzQ1Njc4OWFiY2RlZg==",
}


@pytest.fixture
def viewer(start_viewer, model_directory):
    """A viewer that renders nothing, so that these tests compile no kernel."""
    viewer = start_viewer(model_directory)
    with viewer.pause():
        yield viewer


def send_request(viewer, path="{prefix}", method="GET", **headers):
    """Return the response to a request for `path`, in which {prefix} is the path of the viewer's URL."""
    url = urlsplit(viewer.url)
    connection = http.client.HTTPConnection(url.netloc, timeout=30)
    try:
        connection.request(method, path.format(prefix=url.path), headers=headers)
        response = connection.getresponse()
        response.content = response.read()
        return response
    finally:
        connection.close()


def test_viewer_listens_on_loopback_with_its_own_token(viewer, start_viewer, model_path):
    assert viewer._server._listener.getsockname()[0] == "127.0.0.1"
    path = urlsplit(viewer.url).path
    assert len(path) >= 32 and path != urlsplit(start_viewer(model_path).url).path


def test_every_static_file_is_served_under_a_content_security_policy(viewer):
    for path in STATIC_DIRECTORY.iterdir():
        response = send_request(viewer, "{prefix}" + path.name)
        assert response.content == path.read_bytes()
        assert "default-src 'self'" in response.getheader("Content-Security-Policy")
    assert send_request(viewer).content == (STATIC_DIRECTORY / "index.html").read_bytes()


def test_url_without_its_final_slash_redirects(viewer):
    path = urlsplit(viewer.url).path
    assert send_request(viewer, path.rstrip("/")).getheader("Location") == path


def test_request_without_the_token_is_forbidden(viewer):
    token = urlsplit(viewer.url).path.strip("/")
    for path in ("/", "/main.js", "/socket", f"/{'0' * len(token)}/", f"/{token[:-1]}/", f"/{token}0/", "/%C3%A9/"):
        assert send_request(viewer, path).status == 403, path
    assert send_request(viewer, "/socket", **UPGRADE_HEADERS).status == 403


def test_foreign_host_or_origin_header_is_forbidden(viewer):
    for headers in (
        {"Host": "viewer.example"},
        {"Host": "localhost.example"},
        {"Host": "viewer.example", "Origin": "http://viewer.example"},
        {"Origin": "http://viewer.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ):
        assert send_request(viewer, **headers).status == 403, headers
        assert send_request(viewer, "{prefix}socket", **UPGRADE_HEADERS | headers).status == 403, headers


def test_headers_of_a_forwarded_port_are_accepted(viewer):
    for host in ("localhost:9999", "127.0.0.1:9999", "[::1]:9999"):
        assert (
            send_request(viewer, "{prefix}socket", Host=host, Origin=f"http://{host}", **UPGRADE_HEADERS).status == 101
        )


def test_no_other_file_is_served(viewer, model_path):
    for name in ("../server.py", "%2e%2e/server.py", "..%2fserver.py", "static/main.js", model_path.name, model_path):
        assert send_request(viewer, f"{{prefix}}{name}").status == 404, name


def test_oversized_or_unsupported_request_gets_an_error_without_a_log(viewer, caplog):
    assert send_request(viewer, method="POST", **{"Content-Length": str(1 << 30)}).status == 413
    assert send_request(viewer, method="POST").status == 405
    assert send_request(viewer, Cookie="x" * 20_000).status == 400
    assert send_request(viewer, "{prefix}socket").status == 400
    assert send_request(viewer).status == 200
    assert not caplog.records


def test_bad_message_gets_an_error_and_changes_nothing(viewer, connect_client, model_path):
    client = connect_client(viewer)
    initial_values = client.wait_for_message("view")["values"]
    for data in ("{", "[]", "[" * 50_000, b"\0", "{}", '{"type": []}', '{"type": "pick", "x": NaN, "y": 0}'):
        client.send_raw(data)
        assert client.wait_for_message("error")["message"]
    pose = {"eye": [1, 2, 3], "target": [0, 0, 0], "fov": 30}
    for name, value in (
        ("pose", pose | {"target": [1, 2, 3]}),
        ("pose", pose | {"eye": [1, 2]}),
        ("pose", pose | {"eye": [float("inf"), 0, 0]}),
        ("pose", pose | {"fov": 180}),
        ("pose", "front"),
        ("size", [0, 10]),
        ("size", [10_000, 10_000]),
        ("exposure", "bright"),
        ("material", "wood"),
        ("output", ["depth"]),
        ("file", "../meshes/box.ply"),
        ("file", str(model_path)),
        ("lighting", str(model_path)),
        ("environment", str(model_path)),
    ):
        client.send_changes(transparent=True, **{name: value})
        assert client.wait_for_message("error")["message"].startswith(f"{name}: ")
    client.update_view()
    assert client.view["values"] == initial_values


def test_oversized_message_closes_only_its_own_connection(viewer, connect_client):
    sender = connect_client(viewer)
    other_client = connect_client(viewer)
    sender.send_raw(" " * 100_000)
    assert sender.wait_for_message("close")["code"] == 1009
    other_client.update_view(exposure=1)
    assert other_client.view["values"]["exposure"] == 1


def test_close_disconnects_pages_and_releases_the_port(start_viewer, connect_client, model_path):
    viewer = start_viewer(model_path)
    with viewer.pause():
        client = connect_client(viewer)
        client.wait_for_message("view")
        viewer.close()
    client.wait_for_message("close")
    viewer.close()
    assert viewer.camera.size == (48, 32)
    port = urlsplit(viewer.url).port
    assert urlsplit(start_viewer(model_path, port=port).url).port == port


def test_busy_port_gets_one_line(command, model_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        expected_line = f"tairt: port {port} is in use; choose another one, or omit it for a free port"
        assert command("view", model_path, "--port", port) == (1, "", [expected_line])
    with pytest.raises(tairt.Error, match="port: expected an integer from 0 to 65,535"):
        tairt.show_scene(model_path, port=70_000)
