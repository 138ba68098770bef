# mypy: disable-error-code="import", allow-untyped-decorators
"""Runs with a host program's Python, for plugins_bench.py. Usage: HOST URL_OF_THE_HOSTED_JOB

For each line "BACKEND COUNT" of its input, it has the host run `true` in that many sandboxes, one
after another. Each host is imported by its own function, since no Python has them all.
"""

import asyncio
import json
import os
import secrets
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

RunSandboxes = Callable[[str, int], None]


def inspect_host(_: str) -> RunSandboxes:
    from inspect_ai import Task, eval
    from inspect_ai.dataset import Sample
    from inspect_ai.solver import solver
    from inspect_ai.util import sandbox

    @solver
    def run_true() -> Any:
        async def solve(state: Any, generate: Any) -> Any:
            assert (await sandbox().exec(["true"])).success
            return state

        return solve

    def run(backend: str, count: int) -> None:
        samples = [Sample("Work.") for _ in range(count)]
        task = Task(dataset=samples, solver=run_true(), sandbox=backend)
        (log,) = eval(task, model="mockllm/model", display="none", max_samples=1)
        assert log.status == "success", log.error

    return run


def mini_swe_agent_host(_: str) -> RunSandboxes:
    from minisweagent.environments import get_environment

    # Every back end runs the command with a shell that reads no profile.
    on_dsec = {
        "environment_class": "dsec.plugins.mini_swe_agent.DsecEnvironment",
        "image": "python:3.12",
        "interpreter": ["bash", "-c"],
    }

    def run(backend: str, count: int) -> None:
        for _ in range(count):
            settings = on_dsec if backend == "dsec" else {"environment_class": backend}
            environment = get_environment(settings)
            assert environment.execute({"command": "true"})["returncode"] == 0
            if backend != "local":
                environment.cleanup()

    return run


def harbor_host(_: str) -> RunSandboxes:
    from harbor.cli.main import app

    for name, text in {
        "task.toml": "",
        "instruction.md": "Work.",
        "environment/Dockerfile": "FROM python",
        "solution/solve.sh": "#!/bin/bash\ntrue\n",
        "tests/test.sh": "#!/bin/bash\necho 1 > /logs/verifier/reward.txt\n",
    }.items():
        Path("task", name).parent.mkdir(parents=True, exist_ok=True)
        Path("task", name).write_text(text)

    def run(_: str, count: int) -> None:
        job = secrets.token_hex(4)
        options = (
            "run --env dsec.plugins.harbor:DsecEnvironment --path task --agent oracle --quiet "
            f"--n-concurrent 1 --n-attempts {count} --jobs-dir jobs --job-name {job}"
        )
        app(options.split(), standalone_mode=False)
        trials = [
            json.loads(p.read_text()) for p in Path("jobs", job).glob("*/result.json")
        ]
        assert [trial["verifier_result"]["rewards"]["reward"] for trial in trials] == [
            1
        ] * count

    return run


def trl_host(url: str) -> RunSandboxes:
    """Makes the calls that GRPOTrainer makes, without a model."""
    from dsec.plugins.trl import DsecJob

    job = DsecJob(url)
    environment: Any = job.environment()
    loop = asyncio.new_event_loop()

    def run(backend: str, count: int) -> None:
        environments = [environment] if backend == "dsec-environment" else None
        for _ in range(count):
            if environments:
                environment.reset(task="task")
                loop.run_until_complete(environment.bash(command="true"))
            completion = secrets.token_hex(8)  # A known one would not be graded again.
            assert job.reward(
                [completion], task=["task"], environments=environments
            ) == [1]

    return run


VERL_LOCAL_TOOL = '''
import subprocess
from verl.tools.function_tool import function_tool

@function_tool
def bash(command: str):
    """Runs a command.

    Args:
        command: The command.
    """
    return str(subprocess.run(["bash", "-c", command], check=True).returncode)
'''


def verl_host(url: str) -> RunSandboxes:
    """The local side is verl's own tool loop, with a tool that starts a process and no reward."""
    from dsec.plugins.verl import write_dataset
    from small_model_template import TEMPLATE_WITH_TOOLS
    from training_job import hermes_call
    from transformers import AutoTokenizer
    from verl import DataProto
    from verl.experimental.agent_loop import AgentLoopWorker
    from verl.utils.dataset.rl_dataset import RLHFDataset, collate_fn
    from verl_plugin_test_program import ScriptedServer, load_config

    write_dataset(url, Path("rows.jsonl"))
    agent = {"name": "dsec", "_target_": "dsec.plugins.verl.DsecAgentLoop", "url": url}
    Path("dsec.yaml").write_text(json.dumps([agent]))
    Path("local_tool.py").write_text(VERL_LOCAL_TOOL)
    settings = {
        "dsec": [
            "agent.agent_loop_config_path=dsec.yaml",
            "agent.default_agent_loop=dsec",
        ],
        "local": [
            "multi_turn.function_tool_path=local_tool.py",
            "agent.default_agent_loop=tool_agent",
        ],
    }
    workers = {}
    for backend, keys in settings.items():
        overrides = [f"actor_rollout_ref.rollout.{key}" for key in keys]
        config = load_config(overrides, TEMPLATE_WITH_TOOLS)
        server = ScriptedServer(AutoTokenizer.from_pretrained("tokenizer"))
        server.replies = [hermes_call("bash", command="true"), "Done."]
        workers[backend] = AgentLoopWorker(config, server)
    row = RLHFDataset("rows.jsonl", server.tokenizer, config.data)[0]
    loop = asyncio.new_event_loop()

    def run(backend: str, count: int) -> None:
        for _ in range(count):
            batch = DataProto.from_single_dict(collate_fn([row]))
            output = loop.run_until_complete(workers[backend].generate_sequences(batch))
            assert output.non_tensor_batch["__num_turns__"][0] == 4
            response = server.tokenizer.decode(output.batch["responses"][0])
            assert "Error" not in response and "Unknown" not in response, response

    return run


HOSTS = {
    "inspect": inspect_host,
    "mini-swe-agent": mini_swe_agent_host,
    "harbor": harbor_host,
    "trl": trl_host,
    "verl": verl_host,
}


def main(host: str, url: str) -> None:
    # What the host prints goes to standard error, so that standard output has only the replies.
    with os.fdopen(os.dup(1), "w") as replies:
        os.dup2(2, 1)
        run = HOSTS[host](url)
        for line in sys.stdin:
            backend, count = line.split()
            run(backend, int(count))
            print("done", file=replies, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
