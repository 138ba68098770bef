"""How often dsec asks a registry for manifests, and how it meets a rate limit or a bad download."""

import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from registries import ARCHITECTURE, running_registry


class CountingProxy(BaseHTTPRequestHandler):
    """Forwards to the registry, but answers `refusals` requests for manifests with 429."""

    def do_GET(self):
        server = self.server
        if "/manifests/" in self.path:
            server.manifest_times.append(time.monotonic())
        elif "/blobs/" in self.path:
            server.blobs.append(self.path.rpartition("/")[2])
        if "/manifests/" in self.path and server.refusals > 0:
            server.refusals -= 1
            status, headers = 429, {"Retry-After": server.retry_after}
            body = b'{"errors": [{"code": "TOOMANYREQUESTS", "message": "slow down"}]}'
        else:
            accepted = {"Accept": ", ".join(self.headers.get_all("Accept", ["*/*"]))}
            if "Range" in self.headers:
                accepted["Range"] = self.headers["Range"]
            reply, body = server.registry.ask(self.command, self.path, None, accepted)
            if len(body) > 2000:  # Only layers are this large.
                body = server.alter_layer(body)
            status, headers = reply.status, reply.headers
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def proxy(folder):
    with (
        running_registry() as registry,
        ThreadingHTTPServer(("127.0.0.1", 0), CountingProxy) as server,
    ):
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        server.registry = registry
        server.name = f"127.0.0.1:{server.server_port}/app"
        server.refusals = 0
        server.alter_layer = lambda body: body
        try:
            yield server
        finally:
            server.shutdown()


def build_image(proxy, reference, *options):
    proxy.manifest_times, proxy.blobs = [], []
    Path("env.toml").write_text(f"name = 'e'\nbase.image = '{proxy.name}{reference}'")
    command = ["dsec", "build", "env.toml", *options]
    return subprocess.run(command, check=False, capture_output=True, text=True)


def manifest_requests(proxy, reference, *options):
    built = build_image(proxy, reference, *options)
    assert built.returncode == 0, built.stderr
    return len(proxy.manifest_times)


def test_an_image_costs_one_manifest_request_and_a_pinned_one_none(proxy):
    manifest, (shared, _) = proxy.registry.push("1", "shared", "one")
    assert manifest_requests(proxy, ":1") == 1
    assert manifest["digest"] in Path("env.lock").read_text()
    assert shared["digest"] in proxy.blobs
    assert manifest_requests(proxy, ":1") == 0
    assert manifest_requests(proxy, ":1", "--update") == 1
    assert proxy.blobs == []

    other, (_, own) = proxy.registry.push("2", "shared", "two")
    assert manifest_requests(proxy, "@" + other["digest"]) == 1
    assert own["digest"] in proxy.blobs
    assert shared["digest"] not in proxy.blobs

    subprocess.run(["dsec", "images", "rm", "e"], check=True)
    subprocess.run(["dsec", "gc"], check=True)
    assert manifest_requests(proxy, ":1") == 1
    assert shared["digest"] in proxy.blobs


def test_builds_that_run_at_once_share_a_request(proxy):
    proxy.registry.push("1", "file")
    proxy.manifest_times, proxy.blobs = [], []
    Path("Dockerfile").write_text(f"FROM {proxy.name}:1\nARG N\nWORKDIR /$N")
    Path("env.toml").write_text("name = 'e'\nbase.dockerfile = '.'")
    Path("tasks.jsonl").write_text("".join(f'{{"id": "t{n}"}}\n' for n in range(4)))
    Path("eval.toml").write_text("""env = 'env.toml'
        tasks = { file = 'tasks.jsonl', prompt = 'x', env_set = { 'base.args.N' = '{{id}}' } }
        agent.kind = 'nop'
        verify.run = 'true'""")
    # The image has no shell, so the rollouts fail.
    job = subprocess.run(["dsec", "run", "eval.toml"], check=False, capture_output=True)
    assert len(proxy.manifest_times) == 1, job.stderr


def test_a_list_of_platforms_costs_one_more(proxy):
    manifest, _ = proxy.registry.push("one", "file")
    entry = {**manifest, "platform": {"os": "linux", "architecture": ARCHITECTURE}}
    kind = "distribution.manifest.list.v2+json"
    listing = proxy.registry.put_manifest("all", kind, {"manifests": [entry]})
    assert manifest_requests(proxy, ":all") == 2

    # Release 0.1.0 pinned the list.
    lock = Path("env.lock")
    lock.write_text(lock.read_text().replace(manifest["digest"], listing["digest"]))
    assert manifest_requests(proxy, ":all", "--locked") == 2
    assert manifest_requests(proxy, ":all", "--locked") == 0


def test_a_build_waits_while_the_registry_limits_its_rate(proxy, monkeypatch):
    proxy.registry.push("1", "file")
    proxy.refusals, proxy.retry_after = 1, "1"
    assert manifest_requests(proxy, ":1") == 2
    assert proxy.manifest_times[1] - proxy.manifest_times[0] >= 1

    Path("config.toml").write_text("build.registry_wait = '1ms'")
    monkeypatch.setenv("DSEC_CONFIG", str(Path("config.toml").absolute()))
    proxy.refusals, proxy.retry_after = 1000, "0"
    refused = build_image(proxy, ":1", "--update")
    assert refused.returncode != 0
    assert "slow down" in refused.stderr

    proxy.refusals = 1
    Path("config.toml").write_text("")
    waited = build_image(proxy, ":1", "--update")
    assert waited.returncode == 0, waited.stderr
    assert "rate limit is reached; trying again in" in waited.stderr


def test_a_download_that_is_cut_off_goes_on_where_it_stopped(proxy):
    _, [layer] = proxy.registry.push("1", "file")
    offered = []

    def cut_off(body):
        offered.append(len(body))
        return body[:4096]

    proxy.alter_layer = cut_off
    assert manifest_requests(proxy, ":1") == 1
    assert offered == [layer["size"] - done for done in (0, 4096, 8192)]


def test_a_damaged_layer_is_refused_and_not_kept(proxy):
    _, [layer] = proxy.registry.push("1", "file")
    proxy.alter_layer = lambda body: body[:-1] + b"!"
    refused = build_image(proxy, ":1")
    assert refused.returncode == 2
    assert f"{layer['digest']} is damaged" in refused.stderr

    proxy.alter_layer = lambda body: body
    assert manifest_requests(proxy, ":1") == 1
    assert layer["digest"] in proxy.blobs
