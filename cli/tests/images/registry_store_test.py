"""The store in a registry whose logins expire, whose lists have short pages, or that limits rates."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
from registries import running_registry
from shared_stores import Machine


def save_login(server, password):
    server.login = base64.b64encode(f"AWS:{password}".encode()).decode()
    logins = {"auths": {server.address: {"auth": server.login}}}
    Path("auth.json").write_text(json.dumps(logins))


class CloudRegistry(BaseHTTPRequestHandler):
    """Forwards to the real registry, after `server.intercept` has had the chance to answer."""

    protocol_version = "HTTP/1.1"

    def answer(self):
        server, url = self.server, urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status = server.intercept(url.path)
        if "Authorization" not in self.headers:
            return self.send(401, {"WWW-Authenticate": 'Basic realm="test"'})
        if status or self.headers["Authorization"] != "Basic " + server.login:
            return self.send(status or 403, {})  # ECR gives no challenge here.
        reply, content = server.registry.ask(
            self.command, self.path, body, dict(self.headers)
        )
        if url.path.endswith("/tags/list") and reply.status == 200:
            (last,) = parse_qs(url.query).get("last", [""])
            tags = sorted(tag for tag in json.loads(content)["tags"] if tag > last)
            return self.send(200, {}, json.dumps({"tags": tags[:2]}).encode())
        self.send(reply.status, dict(reply.headers), content)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = answer

    def send(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def cloud(home, monkeypatch):
    with (
        running_registry() as registry,
        ThreadingHTTPServer(("127.0.0.1", 0), CloudRegistry) as server,
    ):
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        server.registry, server.intercept = registry, lambda path: None
        server.address = f"127.0.0.1:{server.server_port}"
        save_login(server, "first")
        monkeypatch.setenv("REGISTRY_AUTH_FILE", str(Path("auth.json").absolute()))
        monkeypatch.setenv("DSEC_STORE", f"oci+http://{server.address}/store")
        try:
            yield server
        finally:
            server.shutdown()


def test_a_list_in_pages_without_links_is_read_to_its_end(cloud, home):
    builder = Machine(home)
    builder.push_text("app", "1", "text")
    assert builder.shared_names() == [("app", "1")]
    assert builder.json("gc", "shared", "--min-age", "0s")["layers_removed"] == 0


def test_a_login_that_expires_during_a_push_is_read_again(cloud, home):
    def expire_at_the_first_upload(path):
        if "/uploads/" in path:
            save_login(cloud, "second")

    cloud.intercept = expire_at_the_first_upload
    assert Machine(home).push_text("app", "1", "text")["layers_copied"] == 1


def test_a_rate_limit_that_outlasts_five_tries_is_waited_out(cloud, home):
    refusals = [429] * 6
    cloud.intercept = lambda path: (
        refusals.pop() if "format" in path and refusals else 0
    )
    assert Machine(home).push_text("app", "1", "text")["layers_copied"] == 1
    assert not refusals
