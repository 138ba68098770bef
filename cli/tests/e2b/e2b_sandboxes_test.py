"""E2B's Python SDK, unmodified, manages sandboxes on a node and reaches their ports."""

import asyncio
import os
import select
import socket
import socketserver
import subprocess
import threading
import time
from datetime import UTC, datetime

import dsec
import httpx
import pytest
from e2b_servers import TOKEN, point_sdk_at, server, wait_until

pytest_plugins = ["e2b_servers"]
e2b = pytest.importorskip("e2b")
websockets = pytest.importorskip("websockets.sync.client")
Sandbox = e2b.Sandbox


@pytest.fixture
def box(e2b_url):
    return Sandbox.create("python", allow_internet_access=False)


def seconds_left(sandbox):
    return (sandbox.get_info().end_at - datetime.now(UTC)).total_seconds()


def listed(**query):
    pages = Sandbox.list(e2b.SandboxQuery(**query), limit=2)
    ids = []
    while pages.has_next:
        ids += [info.sandbox_id for info in pages.next_items()]
    return ids


def test_a_sandbox_is_created_found_connected_to_and_killed(e2b_url):
    metadata = {"run": "a b&c=%41+é", "kind": "first"}
    first = Sandbox.create(
        "python", metadata=metadata, envs={"A": "1"}, cpu_count=1, memory_mb=256
    )
    info = first.get_info()
    assert (info.metadata, info.cpu_count, info.memory_mb) == (metadata, 1, 256)
    others = [Sandbox.create("python").sandbox_id for _ in range(4)]
    assert listed() == [*reversed(others), first.sandbox_id]
    assert listed(metadata={"run": metadata["run"]}) == [first.sandbox_id]
    assert (
        Sandbox.connect(first.sandbox_id).commands.run("echo $A $USER").stdout
        == "1 root\n"
    )
    twice = {Sandbox.create("python", idempotency_key="k").sandbox_id for _ in range(2)}
    assert len(twice) == 1

    as_earlier_sdks = first.connection_config.sandbox_headers
    assert first.get_info(headers=as_earlier_sdks).sandbox_id == first.sandbox_id

    running = first.commands.run("sleep 100", background=True)
    assert first.is_running()
    assert first.kill()
    assert not first.kill()
    assert not first.is_running()
    for use in (
        running.wait,
        lambda: first.commands.run("true"),
        lambda: first.files.read("a"),
    ):
        with pytest.raises(e2b.SandboxNotRunningException):
            use()
    with pytest.raises(e2b.SandboxNotFoundException):
        Sandbox.connect(first.sandbox_id)
    with pytest.raises(e2b.SandboxException, match="there is no image 'base'"):
        Sandbox.create()


def test_the_timeout_kills_or_pauses_a_busy_sandbox(e2b_url):
    killed = Sandbox.create("python", timeout=1000)
    assert 900 < seconds_left(killed) <= 1000
    killed.connect(timeout=10)
    assert seconds_left(killed) > 900
    killed.connect(timeout=5000)
    assert seconds_left(killed) > 4900
    paused = Sandbox.create("python", lifecycle={"on_timeout": "pause"})
    for each in (killed, paused):
        each.commands.run("sleep 100", background=True)
        each.set_timeout(0)
    wait_until(lambda: listed() == listed(state=[e2b.SandboxState.PAUSED]))
    assert listed() == [paused.sandbox_id]
    assert len(paused.connect(timeout=100).commands.list()) == 1
    assert seconds_left(paused) > 50


def test_a_pause_keeps_processes_and_their_streams_do_not_end_it(box):
    ticking = box.commands.run(
        "until [ -e stop ]; do echo tick; sleep 0.01; done; echo done", background=True
    )
    watch = box.files.watch_dir(".")
    assert box.pause()
    assert not box.pause()
    assert watch.get_new_events() == []
    watch.stop()
    time.sleep(0.2)
    assert box.get_info().state == e2b.SandboxState.PAUSED
    assert not box.is_running()
    box.connect().files.write("stop", "")
    assert ticking.wait().stdout.endswith("tick\ndone\n")


def test_the_network_switch_sets_the_policy(e2b_url, client):
    def policy(sandbox):
        network = client.attach(sandbox.sandbox_id).info.network
        return network.mode, network.allow

    assert policy(Sandbox.create("python")) == ("public", [])
    box = Sandbox.create("python", allow_internet_access=False)
    assert policy(box) == ("none", [])
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        probe = f"(echo > /dev/tcp/127.0.0.1/{port}) 2> /dev/null; echo $?"
        assert box.commands.run(probe).stdout == "1\n"
        only = {"allow_out": [f"localhost:{port}"], "deny_out": [e2b.ALL_TRAFFIC]}
        box.update_network(only)
        assert box.commands.run(probe).stdout == "0\n"
        assert box.get_info().network["allow_out"] == only["allow_out"]
        box.update_network({"allow_internet_access": False})
        assert box.commands.run(probe).stdout == "1\n"

    with client.create("python", dsec.Runtime(network=["pypi"])) as narrow:
        narrow.pack("narrow")
    assert policy(Sandbox.create("narrow")) == ("allowlist", ["pypi"])


def test_the_asynchronous_sdk_works_too(e2b_url):
    async def use_one(number):
        async with await e2b.AsyncSandbox.create("python") as box:
            events = asyncio.Queue()
            watcher = await box.files.watch_dir(".", events.put_nowait)
            await box.files.write("number", str(number))
            assert (await events.get()).name == "number"
            await watcher.stop()
            cat = await box.commands.run("cat number -", background=True, stdin=True)
            await cat.send_stdin("!")
            await cat.close_stdin()
            assert await box.pause()
            await box.connect()
            return (await cat.wait()).stdout

    async def use_many():
        return await asyncio.wait_for(asyncio.gather(*map(use_one, range(8))), 120)

    assert asyncio.run(use_many()) == [f"{number}!" for number in range(8)]
    assert listed() == []


def test_a_port_needs_the_traffic_token_unless_it_is_public(e2b_url, source):
    def serving(**network):
        box = Sandbox.create("python", network=network)
        box.files.write(
            "server.py", (source / "cli/testing/echo_server.py").read_text()
        )
        next(iter(box.commands.run("python3 server.py 8000", background=True)))
        return box

    box, public = serving(), serving(allow_public_traffic=True)
    host = box.get_host(8000)
    assert host == f"8000-{box.sandbox_id}.localhost:{httpx.URL(e2b_url).port}"
    token = {"e2b-traffic-access-token": box.traffic_access_token}
    leaky = {
        "x-api-key": TOKEN,
        "x-access-token": box.traffic_access_token,
        "cookie": "a=b",
    }
    seen = httpx.get(
        f"{e2b_url}/v1/page", headers={"host": host, **token, **leaky}
    ).json()
    assert seen["path"] == "/v1/page"
    assert seen["headers"].keys() & {*token, *leaky} == {"cookie"}
    by_header = {"e2b-sandbox-id": box.sandbox_id, "e2b-sandbox-port": "8000"}
    assert httpx.get(e2b_url, headers=by_header | token).is_success
    url = httpx.URL(e2b_url)
    with websockets.connect(
        f"ws://{host}/",
        sock=socket.create_connection((url.host, url.port)),
        additional_headers=token,
    ) as connection:
        connection.send("hello")
        assert connection.recv(30) == "hello"

    cookies = (
        "set-cookie: a=1\r\nset-cookie: b=2\r\nset-cookie: c=3; Domain=localhost\r\n"
    )
    box.files.write("response", f"HTTP/1.1 204 No Content\r\n{cookies}\r\n")
    reply = httpx.get(f"{e2b_url}/raw", headers={"host": host, **token})
    assert reply.headers.get_list("set-cookie") == ["a=1", "b=2"]

    assert httpx.get(e2b_url, headers={"host": public.get_host(8000)}).is_success
    for headers in (
        {"host": host},
        {"host": host, "e2b-traffic-access-token": public.traffic_access_token},
        {"host": public.get_host(49983)},
        {"host": box.get_host(49983), "x-access-token": box.traffic_access_token},
    ):
        assert httpx.get(f"{e2b_url}/health", headers=headers).status_code == 401
    closed = httpx.get(e2b_url, headers={"host": box.get_host(8001), **token})
    assert (closed.status_code, "port is not open" in closed.text) == (502, True)


class TunnelToServer(socketserver.StreamRequestHandler):
    """Stands in for wildcard DNS: a proxy that leads every host name to the one server."""

    def handle(self):
        self.server.hosts.add(self.rfile.readline().split()[1].decode())
        while self.rfile.readline().strip():
            pass
        with socket.create_connection(self.server.target) as target:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            peers = {self.connection: target, target: self.connection}
            while data := (ready := select.select(peers, [], [])[0][0]).recv(65536):
                peers[ready].sendall(data)


def test_over_tls_the_sdk_finds_a_sandbox_by_its_host_name(home, monkeypatch):
    request = (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=dsec"
    )
    request += (
        " -addext subjectAltName=DNS:*.dsec.test -addext basicConstraints=CA:FALSE"
    )
    subprocess.run(
        f"openssl {request} -keyout key.pem -out cert.pem".split(), check=True
    )
    with (
        server("node serve --e2b --tls-cert cert.pem --tls-key key.pem") as url,
        socketserver.ThreadingTCPServer(("127.0.0.1", 0), TunnelToServer) as proxy,
    ):
        proxy.daemon_threads, proxy.hosts = True, set()
        proxy.target = ("127.0.0.1", httpx.URL(url).port)
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        point_sdk_at("https://api.dsec.test", monkeypatch.setenv)
        monkeypatch.delenv("E2B_SANDBOX_URL")
        monkeypatch.setenv("SSL_CERT_FILE", os.path.abspath("cert.pem"))
        box = Sandbox.create(
            "python", proxy=f"http://127.0.0.1:{proxy.server_address[1]}"
        )
        box.files.write("note", "over TLS")
        assert box.commands.run("cat note").stdout == "over TLS"
        assert proxy.hosts == {
            "api.dsec.test:443",
            f"49983-{box.sandbox_id}.dsec.test:443",
        }
        proxy.shutdown()


def test_what_is_not_served_says_so_by_name(box):
    for use, name in (
        (box.get_metrics, f"GET /sandboxes/{box.sandbox_id}/metrics"),
        (box.fork, f"POST /sandboxes/{box.sandbox_id}/fork"),
        (box.create_snapshot, "snapshots"),
        (lambda: box.pause(mode="filesystem"), "only the filesystem"),
        (lambda: box.update_network({"deny_out": ["192.0.2.1"]}), "denyOut"),
        (lambda: Sandbox.create("python", volume_mounts={"/a": "b"}), "volumeMounts"),
        (lambda: Sandbox.create("python", network={"https_ports": [1]}), "httpsPorts"),
    ):
        with pytest.raises(e2b.SandboxException, match=f"does not serve .*{name}"):
            use()
    assert "signed URLs" in httpx.get(box.download_url("a")).text
    with pytest.raises(e2b.AuthenticationException):
        Sandbox.create("python", api_key="wrong")
    assert listed() == [box.sandbox_id]


def test_a_server_without_the_option_names_it(home, monkeypatch):
    with server("node serve") as url:
        point_sdk_at(url, monkeypatch.setenv)
        with pytest.raises(e2b.SandboxException, match="start it with --e2b"):
            Sandbox.create("python")
