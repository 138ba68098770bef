"""Starts nodes and gateways that serve E2B's API, for the tests and the benchmark of that API.

As a pytest plugin, it has the fixture `e2b_url`.
"""

import contextlib
import os
import re
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

TOKEN = "a-token-for-the-tests"


@contextlib.contextmanager
def server(
    arguments: str, home: Path | None = None, ready: str = "listens on http"
) -> Iterator[str]:
    """Runs `dsec ARGUMENTS` on loopback, and yields its URL once it has printed `ready`."""
    environment = {**os.environ, "DSEC_TOKEN": TOKEN}
    if home:
        environment["DSEC_HOME"] = str(home)
    command = ["dsec", *arguments.split()]
    if "--listen" not in command:
        command += ["--listen", "127.0.0.1:0"]
    with subprocess.Popen(
        command, env=environment, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            printed = ""
            for line in process.stderr or ():
                printed += line
                if ready in line:
                    break
            assert ready in printed, printed
            yield re.findall(r"listens on (http\S+)", printed)[0]
        finally:
            if "--join" in command and command[1] == "node":  # A signal would drain it.
                subprocess.run(["dsec", "node", "stop"], env=environment, check=False)
            process.terminate()


def point_sdk_at(url: str, set_variable: Callable[[str, str], None]) -> None:
    """Sets the three variables of the manual, and rules out traffic to any other server."""
    set_variable("E2B_API_URL", url)
    set_variable("E2B_SANDBOX_URL", url)
    set_variable("E2B_API_KEY", TOKEN)
    set_variable("E2B_DOMAIN", "localhost")
    set_variable("no_proxy", "127.0.0.1,localhost")
    set_variable("NO_PROXY", "127.0.0.1,localhost")


@pytest.fixture
def e2b_url(home: Path, source: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[str]:
    """A node that E2B's SDK is pointed at. A mirror stands in for the registry's image `python`."""
    monkeypatch.setenv("DSEC_CONFIG", f"{source}/testdata/examples/harbor/config.toml")
    with server("node serve --e2b") as url:
        point_sdk_at(url, monkeypatch.setenv)
        yield url


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
