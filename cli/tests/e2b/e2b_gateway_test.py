"""Projects, quotas and roles apply to E2B's SDK on a real gateway, as on dsec's own routes."""

import base64
import json
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import httpx
import pytest
from e2b_servers import TOKEN, point_sdk_at, server

e2b = pytest.importorskip("e2b")
Sandbox, Template = e2b.Sandbox, e2b.Template


def administer(path, **body):
    headers = {"authorization": f"Bearer {TOKEN}"}
    reply = httpx.post(
        f"{os.environ['E2B_API_URL']}/v1/{path}", json=body, headers=headers
    )
    assert reply.is_success, reply.text
    return reply.json()


def key_of(project, *roles):
    return administer("tokens", project=project, roles=roles)["token"]


def listed(key):
    return [info.sandbox_id for info in Sandbox.list(api_key=key).next_items()]


@pytest.fixture
def gateway(home, monkeypatch):
    """Its projects find the image `python` in a shared store."""
    monkeypatch.setenv("DSEC_STORE", str(home.with_name("shared")))
    subprocess.run(["dsec", "push", "python"], check=True)
    with (
        server("cluster serve --e2b") as url,
        server(f"node serve --join {url}", ready="joined"),
    ):
        point_sdk_at(url, monkeypatch.setenv)
        yield url


def test_projects_quotas_and_roles_apply(gateway):
    administer("projects", name="a", quota={"sandboxes": 1, "memory": 2**31})
    administer("projects", name="b")
    issued = administer("tokens", project="a", roles=["run"])
    own, viewer, stranger = issued["token"], key_of("a", "view"), key_of("b", "run")
    box = Sandbox.create("python", api_key=own)
    box.files.write("note", "mine")
    assert box.commands.run("cat note").stdout == "mine"

    assert listed(own) == listed(viewer) == listed(TOKEN) == [box.sandbox_id]
    assert listed(stranger) == []
    assert not Sandbox.kill(box.sandbox_id, api_key=stranger)
    for use in (Sandbox.connect, Sandbox.get_info, Sandbox.pause):
        with pytest.raises(e2b.SandboxNotFoundException):
            use(box.sandbox_id, api_key=stranger)
        with pytest.raises(e2b.SandboxException, match="403"):
            use(box.sandbox_id, api_key=viewer)
    with pytest.raises(e2b.SandboxException, match="403"):
        Sandbox.create("python", api_key=viewer)
    with pytest.raises(e2b.BuildException, match="403.*publish"):
        Template.build(Template().from_template("python"), "mine", api_key=own)

    with pytest.raises(e2b.RateLimitException, match="'a' has used up"):
        Sandbox.create("python", api_key=own, retries=0)
    with pytest.raises(e2b.SandboxException, match="403.*more than"):
        Sandbox.create("python", api_key=own, memory_mb=4096)

    theirs = Sandbox.create("python", api_key=stranger)
    headers = dict(theirs.connection_config.sandbox_headers)
    assert httpx.get(f"{gateway}/health", headers=headers).status_code == 204
    headers["E2b-Sandbox-Id"] = box.sandbox_id
    assert httpx.get(f"{gateway}/health", headers=headers).status_code == 401

    administer("tokens/revoke", name=issued["id"])
    with pytest.raises(e2b.AuthenticationException):
        box.commands.run("true")
    assert Sandbox.kill(box.sandbox_id)
    assert Sandbox.create("python", api_key=key_of("a", "run")).is_running()


def test_a_command_is_picked_up_through_another_gateway(gateway):
    box = Sandbox.create("python")
    command = box.commands.run("read a; echo $a", background=True, stdin=True)
    command.disconnect()
    with server(f"cluster serve --e2b --join {gateway}") as other:
        there = Sandbox.connect(box.sandbox_id, api_url=other, sandbox_url=other)
        assert there.traffic_access_token == box.traffic_access_token
        again = there.commands.connect(command.pid)
        again.send_stdin("through the other\n")
        assert again.wait().stdout == "through the other\n"


def test_each_project_has_its_own_templates_uploads_and_cache(gateway):
    Path("note").write_text("copied")
    template = Template(file_context_path=".").from_template("python").copy("note", "/")
    template.run_cmd("cat /proc/sys/kernel/random/uuid > /id")
    ids, builds, keys = set(), {}, {}
    for project in ("a", "b"):
        administer("projects", name=project, roles=["view", "run", "publish"])
        keys[project] = key = key_of(project, "run", "publish")
        assert not Template.exists("mine", api_key=key)
        log = []
        builds[project] = Template.build(
            template, "mine", api_key=key, on_build_logs=log.append
        )
        assert "Uploaded 'note'" in [entry.message for entry in log]
        with Sandbox.create("mine", api_key=key) as box:
            assert box.files.read("/note") == "copied"
            ids.add(box.files.read("/id"))
    assert len(ids) == 2
    # The project's own template hides the shared store's image of that name.
    Template.build(template, "python", api_key=keys["b"])
    Template.build(Template().from_template("python"), "child", api_key=keys["b"])
    with Sandbox.create("child", api_key=keys["b"]) as box:
        assert box.files.read("/note") == "copied"
    assert not Template.exists("mine")
    (tag,) = Template.get_tags("mine", api_key=keys["a"])
    assert tag.build_id == builds["a"].build_id
    with pytest.raises(e2b.BuildException, match="not found"):
        Template.get_build_status(builds["a"], api_key=keys["b"])
    assert httpx.put(f"{gateway}/template-uploads/{'0' * 48}").status_code == 403


class RegistryThatRefuses(BaseHTTPRequestHandler):
    """Asks for a login, and records each one that it gets."""

    def do_GET(self):
        if login := self.headers.get("authorization"):
            self.server.logins.add(base64.b64decode(login.split()[1]).decode())
        self.send_response(401)
        self.send_header("www-authenticate", 'Basic realm="test"')
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.mark.parametrize(
    ("serve", "logins"),
    [("node serve", {"operator:made-up"}), ("cluster serve", set())],
)
def test_only_a_nodes_builds_get_the_machines_registry_login(
    home, monkeypatch, serve, logins
):
    with HTTPServer(("127.0.0.1", 0), RegistryThatRefuses) as registry:
        threading.Thread(target=registry.serve_forever, daemon=True).start()
        address = f"127.0.0.1:{registry.server_port}"
        Path(".docker").mkdir()
        stored = {"auth": base64.b64encode(b"operator:made-up").decode()}
        Path(".docker/config.json").write_text(json.dumps({"auths": {address: stored}}))
        monkeypatch.setenv("HOME", os.getcwd())

        def logins_of_build(**own):
            registry.logins = set()
            with pytest.raises(e2b.BuildException, match="cannot fetch"):
                Template.build(
                    Template().from_image(f"{address}/private", **own), "private"
                )
            return registry.logins

        with server(f"{serve} --e2b") as url:
            point_sdk_at(url, monkeypatch.setenv)
            assert logins_of_build() == logins
            assert logins_of_build(username="own", password="invented") == {
                "own:invented"
            }
        registry.shutdown()
