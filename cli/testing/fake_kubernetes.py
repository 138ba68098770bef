"""A stand-in for Kubernetes's API on loopback, which runs each pod's command as a process.

It is quick enough for every test run. What dsec assumes of Kubernetes itself, such as its garbage
collection, is tested against the real programs in cli/interop/kubernetes_test.py.
"""

import base64
import json
import os
import secrets
import ssl
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta, timezone
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

Json = dict[str, Any]

# The server's clock is wrong, as a client must allow for.
CLOCK_OFFSET = timedelta(hours=-5)
UNSCHEDULABLE = "0/3 nodes are available: 3 Insufficient cpu."


def _now(later: float = 0) -> datetime:
    return datetime.now(timezone.utc) + CLOCK_OFFSET + timedelta(seconds=later)


class FakeKubernetes(ThreadingHTTPServer):
    """A pod with a node selector is never scheduled."""

    def __init__(self, folder: Path) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"https://127.0.0.1:{self.server_port}"
        self.token = "first"
        self.objects: dict[str, dict[str, Json]] = {
            kind: {} for kind in ("pods", "secrets", "jobs", "events")
        }
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self.log_is_followed = threading.Event()
        # The kinds whose next creation loses a race to update a quota.
        self.conflicts: set[str] = set()
        self.lock = threading.Lock()
        self.folder = folder
        command = "openssl req -x509 -newkey ed25519 -nodes -keyout key.pem -out ca.pem -subj /CN=x"
        names = ["-addext", "subjectAltName=IP:127.0.0.1"]
        subprocess.run(
            [*command.split(), *names], cwd=folder, check=True, capture_output=True
        )
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(folder / "ca.pem", folder / "key.pem")
        self.socket = tls.wrap_socket(self.socket, server_side=True)

    def create(self, kind: str, made: Json) -> Json:
        metadata = made["metadata"]
        name = metadata.setdefault("name", "lease-" + secrets.token_hex(4))
        metadata |= {"uid": name, "creationTimestamp": _now().isoformat()}
        self.objects[kind][name] = made
        if kind == "pods" and made["spec"]["nodeSelector"]:
            condition = {"type": "PodScheduled", "message": UNSCHEDULABLE}
            made["status"] = {"phase": "Pending", "conditions": [condition]}
        elif kind == "pods":
            made["status"] = {"phase": "Running"}
            self._start(name, made)
        return made

    def delete(self, kind: str, name: str) -> None:
        if kind == "pods" and name in self.processes:
            metadata = self.objects[kind].get(name, {}).get("metadata", {})
            if "deletionTimestamp" not in metadata:
                metadata["deletionTimestamp"] = _now(120).isoformat()
                self.processes[name].terminate()
        else:
            self.objects[kind].pop(name, None)

    def matching(self, kind: str, label: str) -> list[Json]:
        pods = self.objects["pods"]
        for name, process in self.processes.items():
            if name not in pods or process.poll() is None:
                continue
            pods[name]["status"]["phase"] = "Failed" if process.poll() else "Succeeded"
            if "deletionTimestamp" in pods[name]["metadata"]:
                del pods[name]
        key, _, value = label.partition("=")
        objects = self.objects[kind].values()
        return [
            each for each in objects if each["metadata"]["labels"].get(key) == value
        ]

    def _start(self, name: str, pod: Json) -> None:
        """The container's volumes become a folder of the pod's name."""
        (container,) = pod["spec"]["containers"]
        secret = self.objects["secrets"][pod["metadata"]["ownerReferences"][0]["name"]]
        data = {key: base64.b64decode(text) for key, text in secret["data"].items()}
        root = self.folder / name
        (root / "etc/dsec").mkdir(parents=True)
        for key, content in data.items():
            (root / "etc/dsec" / key).write_bytes(content)
        variables = {"PATH": os.environ["PATH"]}
        for each in container["env"]:
            if "value" in each:
                variables[each["name"]] = f"{root}{each['value']}"
            elif each["name"] in data:
                variables[each["name"]] = data[each["name"]].decode()
        address = f"127.0.{secrets.randbelow(250) + 1}.{len(self.processes) + 1}"
        argv = [each.replace("$(POD_IP)", address) for each in container["args"]]
        with open(root / "log", "wb") as log:
            self.processes[name] = subprocess.Popen(
                container["command"] + argv, env=variables, stdout=log, stderr=log
            )


class _Handler(BaseHTTPRequestHandler):
    server: FakeKubernetes

    def _answer(self) -> None:
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        if self.headers["authorization"] != f"Bearer {self.server.token}":
            return self._send(401, json.dumps({"message": "Unauthorized"}))
        url = urlsplit(self.path)
        kind, *rest = url.path.partition("/namespaces/default/")[2].split("/")
        if rest[1:] == ["log"]:
            self.server.log_is_followed.set()
            self.server.processes[rest[0]].wait()
            return self._send(200, (self.server.folder / rest[0] / "log").read_text())
        if self.command == "POST" and kind in self.server.conflicts:
            self.server.conflicts.remove(kind)
            return self._send(409, json.dumps({"reason": "Conflict"}))
        with self.server.lock:
            reply = self._act(kind, "".join(rest), parse_qs(url.query), body)
            self._send(404 if reply is None else 200, json.dumps(reply))

    do_GET = do_POST = do_PATCH = do_DELETE = _answer

    def _act(self, kind: str, name: str, query: Json, body: bytes) -> Json | None:
        if self.command == "POST":
            return self.server.create(kind, json.loads(body))
        if self.command == "DELETE":
            self.server.delete(kind, name)
            return {}
        if self.command == "PATCH":
            if found := self.server.objects[kind].get(name):
                for key, changes in json.loads(body).items():
                    found[key] |= changes
            return found
        # Each page has one object.
        (label,), (after,) = (
            query.get("labelSelector", [""]),
            query.get("continue", [""]),
        )
        named = {e["metadata"]["name"]: e for e in self.server.matching(kind, label)}
        first = min((each for each in named if each > after), default="")
        return {
            "items": [named[first]] if first else [],
            "metadata": {"continue": first},
        }

    def _send(self, status: int, body: str) -> None:
        self.send_response_only(status)
        self.send_header("date", self.date_time_string(int(_now().timestamp())))
        self.send_header("content-length", str(len(body.encode())))
        self.end_headers()
        self.wfile.write(body.encode())


@contextmanager
def fake_kubernetes(folder: Path) -> Iterator[FakeKubernetes]:
    with FakeKubernetes(folder) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        try:
            yield server
        finally:
            server.shutdown()
            for process in server.processes.values():
                process.kill()
                process.wait()
