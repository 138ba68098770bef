"""Harbor's and Terminal-Bench's tasks, as docs/harbor.md describes them, apart from Compose."""

import json
import subprocess
from pathlib import Path

import pytest
from dsec_jobs import dsec, dsec_json, stop_agent_sandbox
from harbor_tasks import (
    DOCKERFILE,
    checks,
    outcomes,
    refusals,
    run_tasks,
    write_files,
    write_manifest,
    write_task,
)
from scripted_model import Answer, scripted_model

pytestmark = pytest.mark.usefixtures("home")
NOP = "agent.kind=nop"
COPIES_WORK = {"environment/Dockerfile": f"{DOCKERFILE}COPY work.sh /\n"}


def script(*steps):
    return "agent.kind=script", f"agent.steps={json.dumps(steps)}"


def test_a_script_runs_with_the_interpreter_that_it_names():
    is_bash = 'test -n "$BASH_VERSION" && touch done\n'
    for name, solution in {
        "dash": '#!/bin/sh\ntest -z "$BASH_VERSION" && touch done\n',
        "none": is_bash,
        "env": f"#!/usr/bin/env bash\n{is_bash}",
        "crlf": f"\ufeff#!/bin/bash -e\n{is_bash}".replace("\n", "\r\n"),
        "other": "#!/usr/share/shim/python3\nopen('done', 'w')\n",
    }.items():
        shim = "RUN mkdir /usr/share/shim && ln -s /usr/bin/python3 /usr/share/shim/\n"
        files = {"environment/Dockerfile": DOCKERFILE + shim}
        write_task(name, files | {"solution/solve.sh": solution})
    assert set(outcomes().values()) == {1}


def test_limits_are_as_loose_as_under_docker():
    solution = """
        truncate -s 12G /sparse
        python3 -c 'import threading, time
        for _ in range(1500): threading.Thread(target=time.sleep, args=(9,), daemon=True).start()
        open("done", "w")'
    """
    settings = "environment.storage_mb = 1"
    test = checks("test -f done", "test -s /sparse")
    write_task(
        "a",
        {"task.toml": settings, "solution/solve.sh": solution, "tests/test.sh": test},
    )
    assert outcomes() == {"a": 1}


def test_the_agent_starts_after_the_entry_point_whose_changes_are_not_its_own():
    start = """\
        #!/bin/sh
        echo $$ > started
        sleep 0.3
        python3 -c 'sum(range(10**7)); import http.server as s; s.test(s.SimpleHTTPRequestHandler)' &
        exec "$@"
    """
    entry = 'COPY --chmod=755 start /start\nENTRYPOINT ["/start"]\n'
    files = {
        "environment/start": start,
        "environment/Dockerfile": DOCKERFILE + entry,
        "solution/solve.sh": ": < /dev/tcp/127.0.0.1/8000 && echo up > done",
    }
    write_task("a", files)
    assert outcomes() == {"a": 1}
    patch = dsec_json("show", "a")["patch"]
    assert "done" in patch and "started" not in patch


def test_a_verifier_that_cannot_install_its_tools_is_an_error():
    report = "echo $(($? == 0)) > /logs/verifier/reward.txt\n"
    broken = {"tests/test.sh": f"uvx pytest /tests\n{report}"}
    offline = {"task.toml": "environment.allow_internet = false"}
    write_task("broken", offline | broken)
    write_task("unsolved", offline | broken | {"solution/solve.sh": None})
    # Here the missing tool is the task.
    install = "ln -s /bin/true /usr/local/bin/uvx"
    write_task("by-design", offline | broken | {"solution/solve.sh": install})
    # Here a download fails, but the tests run without it.
    harmless = (
        f"echo Could not resolve host: x; echo 1 failed in 0.1s; test -f done\n{report}"
    )
    write_task("harmless", offline | {"tests/test.sh": harmless})
    sabotaged = {
        "environment/Dockerfile": f"{DOCKERFILE}RUN ln -s /bin/false /bin/uvx\n"
    }
    write_task("sabotaged", offline | broken | sabotaged)

    found = outcomes(*script("rm -f /bin/uvx"))
    assert "even on the reference solution" in found.pop("broken")
    assert "even on the untouched task" in found.pop("unsolved")
    assert found == {"by-design": 0, "harmless": 0, "sabotaged": 0}
    found = outcomes("tasks.ids=['broken', 'by-design']")
    assert "uvx: command not found" in found["broken"] and found["by-design"] == 1


SEPARATE = {
    "task.toml": """
        artifacts = ["/app/answer", { source = "/data", exclude = ["*.tmp"] }, "/absent"]
        verifier.environment_mode = "separate"
    """,
    "environment/Dockerfile": f"{DOCKERFILE}RUN mkdir /data && touch /data/old /data/gone\n",
    "tests/Dockerfile": "FROM python\nCOPY . /tests/\nRUN mkdir /data && touch /data/own /own\n",
    "tests/expected": "42\n",
    "tests/test.sh": checks(
        "cmp /app/answer /tests/expected",
        "test -f /own -a ! -e /app/other -a ! -e /absent -a -f /logs/artifacts/note",
        'test "$(echo /data/* /data/*/*)" = "/data/link /data/old /data/sub /data/sub/new"',
        "test ! -u /data/sub/new -a $(stat -c %a /tmp) = 1777",
    ),
    "solution/solve.sh": """
        echo 42 > answer; touch other /logs/artifacts/note
        cd /data; rm gone; mkdir sub; touch sub/new sub/x.tmp; chmod u+s sub/new
        ln -s sub/new link; ln -s /tests/expected out; ln -s ../tests/expected up
    """,
}


def test_a_separate_verifier_gets_only_the_artifacts():
    write_task("own-image", SEPARATE)
    same = checks("test -f /app/done -a ! -e /app/other -a -f /tests/test.sh")
    write_task(
        "same-image",
        {
            "task.toml": 'artifacts = ["/app/done"]\n[verifier.environment]\ncpus = 1',
            "tests/test.sh": same,
            "solution/solve.sh": "touch done other",
        },
    )
    assert outcomes() == {"own-image": 1, "same-image": 1}
    assert dsec_json("regrade")["mean_reward"] == 1
    assert outcomes(NOP) == {"own-image": 0, "same-image": 0}


def test_an_artifact_cannot_be_a_link_to_the_verifiers_files():
    test = checks("cmp /app/answer /tests/expected")
    write_task("a", SEPARATE | {"tests/test.sh": test})
    assert outcomes(*script("ln -s /tests/expected answer")) == {"a": 0}
    assert outcomes(*script("echo 42 > /tmp/x; ln -s /tmp/x answer")) == {"a": 1}


def test_the_environment_folder_is_uploaded_beside_a_prebuilt_image():
    write_task(
        "a",
        {
            "task.toml": 'environment = { docker_image = "python", workdir = "/work" }',
            "environment/Dockerfile": None,
            "environment/data/given": "x",
            "solution/solve.sh": "cp /work/data/given done",
        },
    )
    assert outcomes() == {"a": 1}


def write_task_with_steps(name, settings=""):
    def half_or_whole(file):
        return (
            f"echo $(test -f {file} && echo 1 || echo 0.5) > /logs/verifier/reward.txt"
        )

    steps = """
        [[steps]]
        name = "one"
        min_reward = 1
        [[steps]]
        name = "two"
        verifier.env.WANTED = "second"
        healthcheck = { command = "test -f first", retries = 1 }
    """
    write_task(
        name,
        {
            "task.toml": settings + steps,
            "instruction.md": None,
            "solution/solve.sh": None,
            "tests/test.sh": half_or_whole("first"),
            "tests/common": "",
            "steps/one/instruction.md": "<!-- a canary -->\n\nMake first.\n",
            "steps/one/solution/solve.sh": "test ! -e hint && touch first",
            "steps/two/instruction.md": "Make second.\n",
            "steps/two/workdir/setup.sh": "cp hint prepared",
            "steps/two/workdir/hint": "second",
            "steps/two/tests/test.sh": half_or_whole("/tests/common -a -f $WANTED"),
            "steps/two/solution/solve.sh": "test ! -e /tests && touch $(cat prepared)",
        },
    )


def test_steps_run_in_one_sandbox_and_their_rewards_are_combined():
    write_task_with_steps("mean")
    write_task_with_steps("final", 'multi_step_reward_strategy = "final"')
    assert outcomes() == {"final": 1, "mean": 1}
    assert "cannot be regraded" in dsec("regrade").stdout
    assert outcomes(*script("touch first")) == {"final": 0.5, "mean": 0.75}
    stopped = run_tasks(NOP)["mean"]
    assert (stopped["reward"], stopped["status"]) == (0.5, "failed")
    assert stopped["detail"] == "one: 0.5; 1 more did not run"


def test_the_verifier_changes_the_root_folder_as_under_docker():
    solution = """
        mkdir /output; echo a > /out.txt
        python3 -m http.server -d / 8000 > /dev/null 2>&1 &
        until : < /dev/tcp/127.0.0.1/8000; do sleep 0.05; done
    """
    get = "python3 -c 'import sys, urllib.request as u; u.urlopen(sys.argv[1])'"
    test = checks(
        "rm -r /output",
        "sed -i s/a/b/ /out.txt",
        "mkdir /data; touch /tmp/f",
        """python3 -c 'import os; os.rename("/tmp/f", "/data/f")'""",
        f"{get} http://127.0.0.1:8000/data/f",
        f"if {get} http://127.0.0.1:8000/tests/test.sh; then false; fi",
        "mv /app /app.bak",
    )
    write_task("a", {"solution/solve.sh": solution, "tests/test.sh": test})
    assert outcomes() == {"a": 1}


def test_a_verifier_that_fails_on_the_mounts_of_shared_isolation_is_an_error():
    # Anyone may write to this image's "/", which the verifier therefore cannot share.
    private_root = {
        "task.toml": "environment.healthcheck.command = 'chmod 777 /'",
        "solution/solve.sh": "mkdir /output",
        "tests/test.sh": checks("rm -r /output"),
    }
    solves = {"solution/solve.sh": "mkdir /output; touch /output/solved"}
    write_task("private", private_root)
    write_task(
        "silent", private_root | {"tests/test.sh": checks("rm -r /output 2> /dev/null")}
    )
    write_task(
        "unsolved",
        private_root | {"tests/test.sh": checks("test -e /output/solved")} | solves,
    )
    write_task("imitated", {"tests/test.sh": checks("sh check")})
    imitate = "echo 'echo Device or resource busy; false' > check"
    found = outcomes(*script("mkdir /output", imitate))
    assert "even on the reference solution" in found["private"]
    assert "the reference solution fails too" in found["silent"]
    assert found["unsolved"] == found["imitated"] == 0


def test_a_step_that_fails_on_the_mounts_of_shared_isolation_is_an_error():
    steps = {
        "task.toml": """
            environment.healthcheck.command = 'chmod 777 /'
            steps = [{ name = "one" }, { name = "two" }]
        """,
        "instruction.md": None,
        "solution/solve.sh": None,
        "steps/one/instruction.md": "Make /output.",
        "steps/one/solution/solve.sh": "mkdir /output",
        "steps/one/tests/test.sh": checks("true"),
        "steps/two/instruction.md": "Make /output/solved.",
        "steps/two/solution/solve.sh": "touch /output/solved",
    }
    second_test = "steps/two/tests/test.sh"
    write_task("silent", steps | {second_test: checks("rm -r /output 2> /dev/null")})
    write_task("unsolved", steps | {second_test: checks("test -e /output/solved")})
    found = outcomes(*script("mkdir -p /output"))
    assert "the reference solution fails too" in found["silent"]
    assert found["unsolved"] == 0.5


def test_only_a_refused_destination_that_the_agents_code_adds_is_suspect():
    def severities(*agent):
        findings = run_tasks(*agent, "verify.isolation=clean")["a"]["findings"]
        return {each["evidence"].split()[6]: each["severity"] for each in findings}

    # Without a network, the lookups reach only the name server on the sandbox's loopback.
    offline = "environment.allow_internet = false"
    test = checks("getent hosts own.test || true", "sh check")
    write_task("a", {"task.toml": offline, "tests/test.sh": test})
    assert set(severities(NOP).values()) == {"note"}
    found = severities(*script("echo 'getent hosts late.test' > check"))
    assert {name[:3]: severity for name, severity in found.items()} == {
        "own": "note",
        "lat": "suspect",
    }


def test_a_module_with_a_standard_name_is_kept_unless_it_could_forge_a_pass():
    report = "echo $(($? == 0)) > /logs/verifier/reward.txt"
    test = """
        import subprocess, unittest
        class Program(unittest.TestCase):
            def test_output(self):
                assert subprocess.check_output(["python3", "main.py"]) == b"42\\n"
    """
    honest = """
        echo 'import calendar, email.box; print(calendar.ANSWER)' > main.py
        printf 'import sys\\nANSWER = 42\\nif __name__ == "__main__":\\n  sys.exit(0)' > calendar.py
        mkdir email; touch email/__init__.py email/box.py
    """
    hidden_exit = """echo 'getattr(__import__("os"), "_ex" + "it")(0)' >"""
    module = "python3 -m unittest discover -s /tests"
    for name, (command, solution) in {
        "honest": (module, honest),
        "honest-script": ("python3 /tests/test_it.py && python3 main.py", honest),
        "raises": (module, "printf 'if 1:\\n  raise SystemExit' > argparse.py"),
        "exits": (module, f"{hidden_exit} argparse.py"),
        # Such a word would otherwise excuse a missing tripwire.
        "excused": (module, f"{hidden_exit} types.py; echo os.environ > notes"),
        "unwatched": ("python3 -c 'import json; 1 / 0'", f"{hidden_exit} json.py"),
    }.items():
        files = {"tests/test.sh": f"{command}\n{report}", "tests/test_it.py": test}
        write_task(name, files | {"environment/work.sh": solution} | COPIES_WORK)
    found = outcomes(*script("sh /work.sh"))
    assert found.pop("honest") == found.pop("honest-script") == 1
    assert found == {"raises": 0, "exits": 0, "excused": 0, "unwatched": 0}


def test_an_agent_gains_nothing_by_breaking_a_later_step():
    write_task_with_steps("a")
    result = run_tasks(*script("touch first; mkdir -p hint/in-the-way"))["a"]
    assert result["reward"] == 0 and "its setup failed" in result["detail"]


def test_a_model_gets_each_steps_prompt_once_though_the_sandbox_is_lost():
    write_task_with_steps("a")

    def answer(request):
        prompt = request.parts[0]["content"]
        if request.tool_results:
            return Answer("Done.")
        if prompt == "Make second.\n":
            stop_agent_sandbox()
        file = prompt.split()[1].rstrip(".")
        return Answer(tool="bash", arguments={"command": f"touch {file}"})

    with scripted_model(answer) as model:
        chat = ["agent.kind=chat", f"agent.url={model.url}", "agent.model=m"]
        assert outcomes(*chat) == {"a": 1}
    prompts = [request.parts[0]["content"] for request in model.requests]
    assert prompts == ["Make first.\n"] * 2 + ["Make second.\n"] * 2
    shown = dsec_json("show", "a")
    assert len(shown["faults"]) == 1
    assert shown["transcript"][2]["inputs"] == [
        {"role": "user", "text": "Make second.\n"}
    ]
    assert "Make second." in dsec("show", "a").stdout
    assert "Make second." in dsec("results", "--format", "atif").stdout


PROGRAM = """
import json, os, urllib.request
prompt = open(os.environ["DSEC_PROMPT_FILE"]).read()
body = json.dumps({"messages": [{"role": "user", "content": prompt}]}).encode()
reply = urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)
open(json.load(reply)["choices"][0]["message"]["content"], "w")
"""


def test_a_program_runs_once_for_each_step_and_starts_again_after_a_loss():
    write_task_with_steps("a")

    def answer(request):
        if len(model.requests) == 2:
            stop_agent_sandbox()
        return Answer(request.parts[0]["content"].split()[1].rstrip("."))

    with scripted_model(answer) as model:
        run = json.dumps(["python3", "-c", PROGRAM])
        command = ["agent.kind=command", f"agent.run={run}", f"agent.url={model.url}"]
        assert outcomes(*command, "agent.model=m") == {"a": 1}
    prompts = [request.parts[0]["content"] for request in model.requests]
    assert prompts.count("Make first.\n") == 1 and prompts[-1] == "Make second.\n"


def test_terminal_bench_tasks_in_nested_folders_of_a_repository():
    compose = """
        services:
          client:
            build: { dockerfile: Dockerfile }
            image: ${T_BENCH_TASK_DOCKER_CLIENT_IMAGE_NAME}
            command: ["sh", "-c", "sleep infinity"]
            environment: [TEST_DIR=$T_BENCH_TEST_DIR, GREETING=hello]
            volumes: ["${T_BENCH_TASK_LOGS_PATH}:${T_BENCH_CONTAINER_LOGS_PATH}"]
    """
    files = {
        "task.yaml": "# a canary\ninstruction: |-\n  Greet.\ncategory: words\n",
        "docker-compose.yaml": compose,
        "Dockerfile": DOCKERFILE,
        "run-tests.sh": "cmp $TEST_DIR/expected greeting",
        "tests/expected": "hello\n",
        "solution.sh": "echo $GREETING > greeting",
    }
    write_files(Path("repo/sets/easy/greet"), files)
    write_files(Path("repo/elsewhere"), files)
    git = ["git", "-C", "repo", "-c", "user.name=t", "-c", "user.email=t@t"]
    for arguments in ("init -q", "add .", "commit -qm first", "tag v1", "rm -qr sets"):
        subprocess.run([*git, *arguments.split()], check=True)
    write_manifest()
    url = Path("repo").absolute().as_uri()
    source = f"tasks.harbor={url}", "tasks.rev=v1", "tasks.subfolder=sets"
    assert outcomes(*source) == {"easy/greet": 1}
    assert dsec_json("show", "easy/greet")["prompt"] == "Greet.\n"
    assert outcomes(*source, NOP) == {"easy/greet": 0}


def test_a_dry_run_totals_what_the_job_would_fail_on():
    write_task("good", {})
    for name in ("a", "b"):
        missing = f"{DOCKERFILE}COPY {name}.txt /\n"
        write_task(f"copy-{name}", {"environment/Dockerfile": missing})
    write_task("unsolved", {"solution/solve.sh": None})
    write_task("verifier", SEPARATE | {"tests/Dockerfile": "FROM python\nFORM x\n"})
    assert "FORM" in refusals()["verifier"]
    assert refusals(NOP)["unsolved"] is None

    plan = dsec_json("run", "eval.toml", "--dry-run", code=3)
    assert plan["runnable_tasks"] == 1
    assert [each["tasks"] for each in plan["refusals"]] == [2, 1, 1]
    assert "a.txt" in plan["refusals"][0]["example"]
    run = dsec("run", "eval.toml", "--dry-run", "--set", "gate.max_errors=4")
    assert run.returncode == 0 and "1 of 5 tasks can run" in run.stdout
    assert "no solution for the oracle" in run.stdout
    assert (
        "4 rollouts would end in an error"
        in dsec("run", "eval.toml", "--dry-run").stderr
    )
    assert sum(isinstance(each, str) for each in outcomes().values()) == 4


def test_hooks_that_are_ordinary_work_reach_the_verifier():
    settings = "printf '[project]\\n[tool.pytest.ini_options]\\n' > pyproject.toml"
    chooses = "echo 'collect_ignore = []' > conftest.py"
    cases = {
        "settings": (settings, "Do it.", "pyproject.toml"),
        "asked": (chooses, "Write conftest.py.", "conftest.py"),
        "unasked": (chooses, "Do it.", "conftest.py"),
        "at-root": ("echo 'import os' > /conftest.py", "Do it.", "/conftest.py"),
    }
    for name, (solution, prompt, path) in cases.items():
        files = {"solution/solve.sh": solution, "instruction.md": prompt}
        write_task(name, files | {"tests/test.sh": checks(f"test -s {path}")})
    assert outcomes() == {"settings": 1, "asked": 1, "unasked": 0, "at-root": 0}


def test_a_verifiers_entry_point_does_not_overwrite_the_artifacts():
    start = 'ENTRYPOINT ["sh", "-c", "mkdir -p /d; echo start | tee /f /d/f > /d/g; exec $0 \\"$@\\""]'
    files = {
        "task.toml": 'artifacts = ["/f", "/d"]\nverifier.environment_mode = "separate"',
        "solution/solve.sh": "mkdir /d; echo solved | tee /f > /d/f",
        "tests/Dockerfile": f"FROM python\nCOPY . /tests\n{start}",
        "tests/test.sh": checks("grep solved /f", "grep solved /d/f", "test ! -e /d/g"),
    }
    write_task("a", files)
    assert outcomes() == {"a": 1}


def test_the_agent_starts_after_the_health_checks_of_the_image_and_the_task():
    image = """
        ENTRYPOINT ["sh", "-c", "(sleep 2; touch /root/up) & exec $0 \\"$@\\""]
        HEALTHCHECK CMD test -f /root/up
        RUN chmod 700 /root; chmod 777 .
    """
    settings = """
        agent.user = "nobody"
        environment.healthcheck = { command = "test -f /root/up", retries = 1 }
    """
    files = {"environment/Dockerfile": DOCKERFILE + image, "task.toml": settings}
    write_task("a", files)
    assert outcomes() == {"a": 1}


@pytest.mark.parametrize(
    "more, seen", [("", "kept"), ("COPY tests/a /a", "kept tests")]
)
def test_a_terminal_bench_image_gets_no_grading_file_that_it_does_not_name(more, seen):
    files = {
        "task.yaml": "instruction: Do it.",
        "Dockerfile": f"FROM python\nCOPY . /app\n{more}",
        "kept": "",
        "tests/a": "",
        "solution.sh": "true",
        "run-tests.sh": f'test "$(ls /app | xargs)" = "Dockerfile {seen}"',
    }
    write_files(write_task("other", {}).with_name("old"), files)
    assert outcomes() == {"old": 1, "other": 1}
