"""`harbor run --env e2b`, unmodified, runs its trials on a dsec node that serves E2B's API."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from e2b_servers import point_sdk_at, server


@pytest.fixture
def run_harbor(installed, monkeypatch):
    python = installed("harbor/bin/python")

    def run(tasks, agent):
        """Maps each task's name to its reward, or to the message of its exception."""
        command = [python, python.with_name("harbor"), "run", "--env", "e2b", "--quiet"]
        command += ["--path", tasks, "--agent", agent, "--job-name", agent]
        subprocess.run(command, stdin=subprocess.DEVNULL, check=True, timeout=600)
        assert (
            subprocess.check_output(["dsec", "sandbox", "ls", "--json"]).strip()
            == b"[]"
        )
        files = Path("jobs", agent).glob("*/result.json")
        return {
            Path(result["task_name"]).name: result["exception_info"]
            or result["verifier_result"]["rewards"]["reward"]
            for result in (json.loads(file.read_text()) for file in files)
        }

    with server("node serve --e2b") as url:
        point_sdk_at(url, monkeypatch.setenv)
        yield run


def test_the_example_tasks_get_their_rewards_and_are_built_once(run_harbor, source):
    def template_versions():
        return subprocess.check_output(["dsec", "images", "--json"], text=True)

    tasks = source / "testdata/examples/harbor/tasks"
    assert run_harbor(tasks, "oracle") == {"count-errors": 1, "serve-page": 1}
    built = template_versions()
    assert "harbor-" in built
    assert run_harbor(tasks, "nop") == {"count-errors": 0, "serve-page": 0}
    assert template_versions() == built


def test_a_tasks_user_variables_and_command_apply(run_harbor, source):
    shutil.copytree(source / "testdata/examples/harbor/tasks/count-errors", "set/user")
    check = '[ "$(cat /tmp/seen)" = "agent /home/agent /opt/tools" ]'
    files = {
        "environment/Dockerfile": "FROM python\nRUN useradd -m -u 1000 agent\n"
        'ENV PATH=/opt/tools:$PATH\nUSER agent\nWORKDIR /home/agent\nCMD ["sleep", "infinity"]',
        "solution/solve.sh": '#!/bin/bash\necho "$(id -un) $PWD ${PATH%%:*}" > /tmp/seen',
        "tests/test.sh": f"#!/bin/bash\n{check} && echo 1 > /logs/verifier/reward.txt",
    }
    for path, text in files.items():
        Path("set/user", path).write_text(text + "\n")
    assert list(run_harbor("set", "oracle").values()) == [1]
