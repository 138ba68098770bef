"""The shared store in two real S3 servers, MinIO and SeaweedFS."""

import contextlib
import json
import os
import socket
import subprocess
import time
from pathlib import Path

import pytest
import shared_stores
from shared_stores import Machine

KEY, SECRET = "made-up-key", "made/up+secret"


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


def wait_until(holds):
    deadline = time.monotonic() + 120
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.05)


class S3Server:
    def __init__(self, program):
        ports = free_ports(8)
        self.url = f"http://127.0.0.1:{ports[0]}"
        Path("data").mkdir()
        if program.name == "minio":
            self.command = [
                program,
                "server",
                "data",
                "--address",
                f"127.0.0.1:{ports[0]}",
            ]
            return
        identity = {
            "name": "test",
            "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
        }
        Path("s3.json").write_text(
            json.dumps({"identities": [{**identity, "actions": ["Admin"]}]})
        )
        self.command = [
            program,
            "server",
            "-dir=data",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
            "-s3",
        ]
        self.command += [
            "-s3.config=s3.json",
            "-s3.port.iceberg=0",
            "-master.telemetry=false",
        ]
        self.command += [
            "-master.volumeSizeLimitMB=256",
            "-volume.max=30",
            "-volume.minFreeSpace=0",
        ]
        for number, part in enumerate(["s3", "master", "volume", "filer"]):
            self.command += [
                f"-{part}.port={ports[number]}",
                f"-{part}.port.grpc={ports[number + 4]}",
            ]

    def curl(self, path, *options):
        """Uses curl as a second client."""
        signed = ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", f"{KEY}:{SECRET}"]
        signed += ["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]
        command = [
            "curl",
            "--silent",
            "--fail",
            "--max-time",
            "100",
            *signed,
            *options,
            self.url + path,
        ]
        return subprocess.run(command, check=False, capture_output=True, text=True)

    def start(self):
        settings = {
            "MINIO_ROOT_USER": KEY,
            "MINIO_ROOT_PASSWORD": SECRET,
            "HOME": os.getcwd(),
        }
        settings |= {
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "MINIO_CALLHOME_ENABLE": "off",
        }
        with open("server.log", "a") as log:
            self.process = subprocess.Popen(
                self.command, env=settings, stdout=log, stderr=log
            )

        def is_ready():
            assert self.process.poll() is None, Path("server.log").read_text()
            self.curl("/bucket", "-X", "PUT")
            return (
                self.curl("/bucket/ready", "--upload-file", "/etc/passwd").returncode
                == 0
            )

        wait_until(is_ready)

    def kill(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture(params=["minio", "weed"])
def server(request, installed, monkeypatch):
    server = S3Server(installed(f"object-storage/bin/{request.param}"))
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("DSEC_STORE", "s3://bucket/team é/store")
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    server.start()
    yield server
    server.kill()


def test_a_sandbox_starts_from_a_layer_that_was_uploaded_in_parts(server, home):
    shared_stores.check_a_sandbox_starts_from_the_store(Machine(home))
    listing = server.curl("/bucket/?list-type=2&prefix=team").stdout
    assert any(
        "-" in tag.partition("</ETag>")[0] for tag in listing.split("<ETag>")[1:]
    )

    with Machine(Path("other")) as other:
        assert SECRET not in other.run(
            "shell", "python", "--", "sh", "-c", "env; cat /proc/*/environ || true"
        )


def test_names_are_listed_removed_and_collected(server, home):
    shared_stores.check_names_are_listed_removed_and_collected(Machine(home))


def test_a_listing_has_several_pages(server, home):
    builder = Machine(home)
    Path("digest").write_text(builder.push_text("app", "0", "text")["digest"])
    many = "/bucket/team%20%C3%A9/store/names/app/[1-1100]"
    assert server.curl(many, "--upload-file", "digest").returncode == 0
    assert len(builder.shared_names()) == 1101


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("AWS_SECRET_ACCESS_KEY", "wrong", "SignatureDoesNotMatch"),
        ("DSEC_STORE", "s3://absent", "NoSuchBucket"),
    ],
)
def test_a_wrong_setting_is_named(server, home, monkeypatch, variable, value, cause):
    monkeypatch.setenv(variable, value)
    refused = Machine(home).attempt("pull", "python")
    assert refused.returncode == 2 and cause in refused.stderr


def test_a_job_goes_on_after_the_server_is_killed(server, home):
    Machine(home).run("push", "python")
    # Each task reads other parts of the image, which have to be fetched.
    modules = [
        "ssl",
        "sqlite3",
        "decimal",
        "asyncio",
        "email.parser",
        "unittest",
        "xml.dom.minidom",
        "lzma",
    ]
    Path("tasks.jsonl").write_text(
        "".join(json.dumps({"id": name}) + "\n" for name in modules)
    )
    Path("eval.toml").write_text("""env = 'python'
        concurrency = 1
        tasks = { file = 'tasks.jsonl', prompt = 'x' }
        solution.run = "sleep 0.5; python3 -c import' '{{id}} && touch done"
        agent.kind = 'oracle'
        verify.run = 'test -f done'""")
    with Machine(Path("worker")) as worker:
        with subprocess.Popen(
            ["dsec", "run", "eval.toml"], env=worker.environment
        ) as job:
            wait_until(
                lambda: (
                    '"passed"' in worker.attempt("results", "--format", "jsonl").stdout
                )
            )
            server.kill()
            time.sleep(15)  # Longer than any one request is retried.
            server.start()
        assert job.returncode == 0
        results = [
            json.loads(line)
            for line in worker.run("results", "--format", "jsonl").splitlines()
        ]
    assert [(each["task"], each["reward"]) for each in results] == [
        (name, 1) for name in modules
    ]
