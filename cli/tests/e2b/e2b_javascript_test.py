"""E2B's JavaScript SDK, unmodified, works with only environment variables set."""

import shutil
import subprocess
from pathlib import Path

import pytest

pytest_plugins = ["e2b_servers"]


def test_the_javascript_sdk_works(e2b_url, source):
    installed = source / "build/e2b"
    if not (installed / "node_modules/e2b").exists():
        pytest.skip(
            "E2B's JavaScript SDK is missing; scripts/test installs it with micromamba"
        )
    Path("node_modules").symlink_to(installed / "node_modules")
    shutil.copy(Path(__file__).with_name("e2b_javascript_test.mjs"), "test.mjs")
    shutil.copy(source / "cli/testing/echo_server.py", ".")
    command = [installed / "node/bin/node", "--test-reporter=tap", "test.mjs"]
    result = subprocess.run(
        command, capture_output=True, text=True, timeout=300, check=False
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert "# pass 7\n" in result.stdout
