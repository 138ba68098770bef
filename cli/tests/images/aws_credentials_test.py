"""Where dsec finds credentials for S3. cli/interop/object_storage_test.py uses real S3 servers."""

import json
import os
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs

import pytest


def issued(key):
    return {"AccessKeyId": key, "SecretAccessKey": "made-up", "Token": key + "-session"}


class Aws(BaseHTTPRequestHandler):
    """An empty bucket in eu-north-1, STS, a container's endpoint and a machine's metadata."""

    def do_GET(self):
        has_metadata_token = (
            self.headers["X-aws-ec2-metadata-token"] == "metadata-token"
        )
        if (
            self.path == "/container"
            and self.headers["Authorization"] == "container-token"
        ):
            self.answer(200, json.dumps(issued("container")))
        elif self.path.endswith("/security-credentials/") and has_metadata_token:
            self.answer(200, "role")
        elif self.path.endswith("/security-credentials/role") and has_metadata_token:
            self.answer(200, json.dumps(issued("machine")))
        elif signed := re.search(
            "Credential=(.*?)/.*?/(.*?)/", self.headers["Authorization"] or ""
        ):
            self.server.seen.append(
                (signed[1], self.headers["x-amz-security-token"], signed[2])
            )
            code = (
                "NoSuchKey"
                if signed[2] == "eu-north-1"
                else "AuthorizationHeaderMalformed"
            )
            self.answer(
                404 if code == "NoSuchKey" else 400,
                f"<Error><Code>{code}</Code></Error>",
            )
        else:
            self.answer(403, "<Error><Code>AccessDenied</Code></Error>")

    def do_PUT(self):
        is_busy, self.server.is_busy = self.server.is_busy, False
        self.answer(429 if is_busy else 200, "metadata-token")

    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        assert (form["RoleArn"], form["WebIdentityToken"]) == (
            ["arn:role/a+b"],
            ["identity"],
        )
        members = (
            "<AccessKeyId>web</AccessKeyId><SecretAccessKey>made-up</SecretAccessKey>"
        )
        self.answer(
            200,
            f"<R><Credentials>{members}<SessionToken>web-session</SessionToken></Credentials></R>",
        )

    def answer(self, status, text):
        self.send_response(status)
        self.send_header("x-amz-bucket-region", "eu-north-1")
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def aws(folder, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    with ThreadingHTTPServer(("127.0.0.1", 0), Aws) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        server.url, server.seen = f"http://127.0.0.1:{server.server_port}", []
        server.is_busy = False
        monkeypatch.setenv("HOME", str(folder))
        monkeypatch.setenv("DSEC_STORE", "s3://bucket/prefix")
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        monkeypatch.setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", server.url)
        yield server
        server.shutdown()


def pull():
    return subprocess.run(
        ["dsec", "pull", "app"], check=False, capture_output=True, text=True
    )


def test_each_source_is_preferred_to_those_before_it(aws, monkeypatch):
    def used():
        assert "has no image 'app'" in pull().stderr
        return aws.seen[-1][:2]

    assert used() == ("machine", "machine-session")
    assert [region for *_, region in aws.seen[:2]] == ["us-east-1", "eu-north-1"]

    Path("token").write_text("container-token\n")
    monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", aws.url + "/container")
    monkeypatch.setenv("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", "token")
    assert used() == ("container", "container-session")

    Path(".aws").mkdir()
    Path("issued").write_text(json.dumps(issued("process")))
    config = "\ufeff[profile  work]\ns3 =\n  region = nested\nregion=eu-north-1\ncredential_process = cat issued\n"
    Path(".aws/config").write_text(config, newline="\r\n")
    monkeypatch.setenv("AWS_PROFILE", "work")
    aws.seen.clear()
    assert used() == ("process", "process-session")
    assert {region for *_, region in aws.seen} == {"eu-north-1"}

    keys = "aws_access_key_id = {}\naws_secret_access_key = made-up\n"
    Path(".aws/credentials").write_text(
        f"[work]\n{keys.format('file')}\n[default]\n{keys.format('other')}"
    )
    assert used() == ("file", None)

    Path("identity").write_text("identity")
    monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", "identity")
    monkeypatch.setenv("AWS_ROLE_ARN", "arn:role/a+b")
    assert used() == ("web", "web-session")

    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "variable")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up")
    assert used() == ("variable", None)


def test_a_missed_answer_of_the_metadata_service_is_asked_for_again(aws):
    aws.is_busy = True
    assert "has no image 'app'" in pull().stderr
    assert aws.seen[-1][0] == "machine"


def test_missing_credentials_are_named(aws, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    assert "no AWS credentials were found" in pull().stderr
    monkeypatch.setenv("AWS_PROFILE", "absent")
    assert "AWS_PROFILE names 'absent'" in pull().stderr
