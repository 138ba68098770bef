"""Times dsec and the tools that people use instead, on HumanEval's 164 reference solutions.

Run it through: scripts/interop --peers [--rounds N]
docs/performance.md has the method.
"""

import argparse
import copy
import functools
import gzip
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from conftest import NO_TELEMETRY  # type: ignore[import]

SOURCE = Path(__file__).resolve().parents[2]
BUILD = SOURCE / "build"
CORES = len(os.sched_getaffinity(0))
# Each tool of peers_bench_graders.py, and its Python environment in build/.
PEERS = {
    "human-eval": "peers",
    "evalplus": "peers",
    "verl": "verl",
    "inspect": "inspect",
}

Outcome = tuple[float, int]  # Seconds, and the number of passes.


def with_calls(problem: dict[str, Any]) -> dict[str, Any]:
    """EvalPlus and verl take inputs and outputs, so this records the calls that the tests make."""
    inputs, outputs = [], []
    solution = problem["prompt"] + problem["canonical_solution"]
    names: dict[str, Any] = {}
    exec(solution + "\n" + problem["test"], names)  # noqa: S102

    def recording(*arguments: Any) -> Any:
        inputs.append(copy.deepcopy(arguments))
        outputs.append(names[problem["entry_point"]](*arguments))
        return outputs[-1]

    names["check"](recording)
    return problem | {
        "program": f"{solution}\n{problem['test']}\ncheck({problem['entry_point']})",
        "base_input": inputs,
        "base_output": outputs,
        "plus_input": [],
        "contract": "",
        "atol": 1e-4 if problem["entry_point"] == "find_zero" else 0,
    }


def write_inputs(humaneval: str) -> None:
    with gzip.open(humaneval, "rt") as lines:
        problems = [with_calls(json.loads(line)) for line in lines]
    samples = [
        {"task_id": each["task_id"], "completion": each["canonical_solution"]}
        for each in problems
    ]
    for name, rows in (("problems.jsonl", problems), ("samples.jsonl", samples)):
        Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))


def run(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"error: {command[0]} failed:\n{done.stderr[-4000:]}")
    return done.stdout


def run_peer(tool: str, workers: int) -> Outcome:
    program = Path(__file__).with_name("peers_bench_graders.py")
    run(BUILD / PEERS[tool] / "bin/python", program, tool, str(workers))
    seconds, passed = json.loads(Path("outcome.json").read_text())
    return seconds, passed


def run_dsec(manifest: str, humaneval: str) -> Outcome:
    began = time.monotonic()
    job = [SOURCE / manifest, "--set", f"tasks.file={humaneval}", "--json"]
    summary = json.loads(run(BUILD / "dsec", "run", *map(str, job)))
    run(BUILD / "dsec", "node", "stop")
    return time.monotonic() - began, summary["passed"]


def measure(humaneval: str, rounds: int) -> None:
    contenders: dict[str, Callable[[], Outcome]] = {
        "dsec, calls reward": functools.partial(
            run_dsec, "testdata/examples/humaneval/humaneval.toml", humaneval
        ),
        "dsec, one process": functools.partial(
            run_dsec, "cli/testing/humaneval_one_process.toml", humaneval
        ),
    }
    for tool in PEERS:
        for workers in (CORES, 2 * CORES):
            name = f"{tool}, {workers} workers"
            contenders[name] = functools.partial(run_peer, tool, workers)
    turns = [{name: each() for name, each in contenders.items()} for _ in range(rounds)]
    print(f"{'TOOL':28}{'SECONDS':10}PASSED")
    for name in contenders:
        seconds = statistics.median(turn[name][0] for turn in turns)
        print(f"{name:28}{seconds:<10.2f}{min(turn[name][1] for turn in turns)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    humaneval = os.environ.get("DSEC_HUMANEVAL")
    if not humaneval:
        sys.exit("error: DSEC_HUMANEVAL does not name a copy of HumanEval.jsonl.gz")
    with tempfile.TemporaryDirectory(prefix="bench-", dir=BUILD) as name:
        os.chdir(name)
        for variable in [
            each for each in os.environ if each.startswith(("DSEC_", "XDG_"))
        ]:
            del os.environ[variable]
        os.environ.update(NO_TELEMETRY, HOME=name, DSEC_HOME=f"{name}/home")
        for part in ("layers", "images", "names", "cache"):
            stored = BUILD / "fixture/store" / part
            shutil.copytree(stored, Path("home/store", part), copy_function=os.link)
        write_inputs(humaneval)
        measure(humaneval, rounds)


if __name__ == "__main__":
    main()
