"""Debian's real OCI registry on loopback, and a small client that pushes made-up images to it."""

import hashlib
import http.client
import io
import json
import platform
import re
import ssl
import subprocess
import tarfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytest
from homes import BUILD  # type: ignore[import]

DOCKER = "application/vnd.docker."
ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
Descriptor = dict[str, Any]


class Registry:
    def __init__(self, address: str, has_tls: bool) -> None:
        self.address = address
        self.has_tls = has_tls
        self.authorization: dict[str, str] = {}

    def ask(
        self,
        method: str,
        path: str,
        body: bytes | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> tuple[http.client.HTTPResponse, bytes]:
        connection = http.client.HTTPConnection(self.address)
        if self.has_tls:
            trusting = ssl._create_unverified_context()
            connection = http.client.HTTPSConnection(self.address, context=trusting)
        connection.request(
            method, path, body, {**self.authorization, **(headers or {})}
        )
        with connection.getresponse() as reply:
            content = reply.read()
        connection.close()
        return reply, content

    def put(self, path: str, kind: str, body: bytes) -> Descriptor:
        digest = "sha256:" + hashlib.sha256(body).hexdigest()
        path = path.replace("DIGEST", digest)
        reply, content = self.ask("PUT", path, body, {"Content-Type": DOCKER + kind})
        assert reply.status == 201, content
        return {"mediaType": DOCKER + kind, "digest": digest, "size": len(body)}

    def put_blob(self, kind: str, body: bytes) -> Descriptor:
        place = self.ask("POST", "/v2/app/blobs/uploads/")[0].headers["Location"]
        return self.put(place + "&digest=DIGEST", kind, body)

    def put_manifest(
        self, tag: str, kind: str, members: Mapping[str, Any]
    ) -> Descriptor:
        document = {"schemaVersion": 2, "mediaType": DOCKER + kind, **members}
        return self.put(f"/v2/app/manifests/{tag}", kind, json.dumps(document).encode())

    def push_archives(
        self, tag: str, *archives: bytes
    ) -> tuple[Descriptor, list[Descriptor]]:
        """Pushes the image `app`. Returns the descriptors of its manifest and its layers."""
        layers = [self.put_blob("image.rootfs.diff.tar", each) for each in archives]
        root = {"type": "layers", "diff_ids": [layer["digest"] for layer in layers]}
        image = {"os": "linux", "architecture": ARCHITECTURE, "rootfs": root}
        config = self.put_blob("container.image.v1+json", json.dumps(image).encode())
        members = {"config": config, "layers": layers}
        return self.put_manifest(tag, "distribution.manifest.v2+json", members), layers

    def push(self, tag: str, *names: str) -> tuple[Descriptor, list[Descriptor]]:
        """The same for layers of one empty file each."""
        archives = []
        for name in names:
            content = io.BytesIO()
            with tarfile.open(fileobj=content, mode="w") as archive:
                archive.addfile(tarfile.TarInfo(name))
            archives.append(content.getvalue())
        return self.push_archives(tag, *archives)


def make_certificate(name: str) -> dict[str, str]:
    """Writes a self-signed certificate for the host `name`, and returns the two files' paths."""
    files = {
        part: str(Path(f"{name}.{part}").absolute()) for part in ("certificate", "key")
    }
    command = [
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-subj",
        f"/CN={name}",
    ]
    command += ["-addext", f"subjectAltName=DNS:{name}"]
    command += ["-keyout", files["key"], "-out", files["certificate"]]
    subprocess.run(command, check=True, capture_output=True)
    return files


@contextmanager
def running_registry(
    tls: Mapping[str, str] | None = None, **settings: Any
) -> Iterator[Registry]:
    """`settings` are sections of the registry's configuration. Its files go in the current folder."""
    program = BUILD / "tools/usr/bin/docker-registry"
    if not program.exists():
        pytest.skip(
            "docker-registry is not in the build folder; scripts/test fetches it"
        )
    listener: dict[str, Any] = {"addr": "127.0.0.1:0", **({"tls": tls} if tls else {})}
    storage = {"filesystem": {"rootdirectory": "registry"}, "delete": {"enabled": True}}
    defaults = {"version": "0.1", "http": listener, "storage": storage}
    Path("registry.yml").write_text(json.dumps({**defaults, **settings}))
    log = Path("registry.log").absolute()
    with (
        log.open("w") as output,
        subprocess.Popen(
            [program, "serve", "registry.yml"], stdout=output, stderr=output
        ) as server,
    ):
        try:
            while not (found := re.search(r"listening on ([\d.:]+)", log.read_text())):
                assert server.poll() is None, log.read_text()
                time.sleep(0.01)
            yield Registry(found[1], tls is not None)
        finally:
            server.terminate()
