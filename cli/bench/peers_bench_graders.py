"""Grades HumanEval's solutions once with another project's tool, for peers_bench.py.

Arguments: the tool, and its number of workers. It reads problems.jsonl and samples.jsonl, and
writes the time and the number of passes to outcome.json. The time leaves out the tool's imports.
"""

# Each tool is installed in an environment of its own.
# mypy: ignore-errors

import importlib.util
import json
import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

Grade = Callable[[], int]
PROBLEMS = [
    json.loads(line) for line in Path("problems.jsonl").read_text().splitlines()
]


def human_eval(workers: int) -> Grade:
    from human_eval.evaluation import evaluate_functional_correctness

    def grade() -> int:
        rates = evaluate_functional_correctness(
            "samples.jsonl", [1], workers, problem_file="problems.jsonl"
        )
        return round(rates["pass@1"] * len(PROBLEMS))

    return grade


def evalplus(workers: int) -> Grade:
    """It caches the expected outputs, so only its first run computes them."""
    os.environ["HUMANEVAL_OVERRIDE_PATH"] = "problems.jsonl"
    from evalplus.evaluate import evaluate

    def grade() -> int:
        results = Path("samples_eval_results.json")
        results.unlink(missing_ok=True)
        evaluate("humaneval", "samples.jsonl", base_only=True, parallel=workers)
        graded = json.loads(results.read_text())["eval"].values()
        return sum(samples[0]["base_status"] == "pass" for samples in graded)

    return grade


def verl_passes(cases: dict[str, Any], solution: str) -> bool:
    from prime_code.utils import check_correctness

    results, _ = check_correctness(cases, solution, timeout=5, debug=False)
    return all(each is True for each in results)


def verl(workers: int) -> Grade:
    """Runs the scorer's first stage. Its second only gives partial credit after a failure.

    Only the scorer is imported. With PyTorch in the process, each of its forks is slower.
    """
    package = Path(importlib.util.find_spec("verl").origin).parent
    sys.path.insert(0, str(package / "utils/reward_score"))
    importlib.import_module("prime_code")

    solutions = [each["prompt"] + each["canonical_solution"] for each in PROBLEMS]
    cases = [
        {
            "fn_name": each["entry_point"],
            "inputs": ["\n".join(map(json.dumps, call)) for call in each["base_input"]],
            "outputs": [json.dumps(result) for result in each["base_output"]],
        }
        for each in PROBLEMS
    ]

    def grade() -> int:
        with ProcessPoolExecutor(workers) as pool:
            return sum(pool.map(verl_passes, cases, solutions))

    return grade


def inspect(workers: int) -> Grade:
    """The solver gives the solution at once, and the scorer runs it as inspect_evals does."""
    import inspect_ai
    from inspect_ai.dataset import Sample
    from inspect_ai.scorer import Score, mean, scorer
    from inspect_ai.solver import solver
    from inspect_ai.util import sandbox

    @solver
    def do_nothing() -> Any:
        async def solve(state: Any, generate: Any) -> Any:
            return state

        return solve

    @scorer(metrics=[mean()])
    def run_program() -> Any:
        async def score(state: Any, target: Any) -> Any:
            command = ["/usr/bin/python3", "-c", state.input_text]
            return Score(value=int((await sandbox().exec(command, timeout=5)).success))

        return score

    samples = [Sample(input=each["program"]) for each in PROBLEMS]
    task = inspect_ai.Task(
        samples, solver=do_nothing(), scorer=run_program(), sandbox="local"
    )

    def grade() -> int:
        (log,) = inspect_ai.eval(
            task, model="mockllm/model", display="none", log_samples=False,
            log_realtime=False, max_samples=2 * workers, max_subprocesses=workers,
        )  # fmt: skip
        return round(log.results.scores[0].metrics["mean"].value * len(samples))

    return grade


def main() -> None:
    tools = {
        "human-eval": human_eval,
        "evalplus": evalplus,
        "verl": verl,
        "inspect": inspect,
    }
    grade = tools[sys.argv[1]](int(sys.argv[2]))
    began = time.monotonic()
    passed = grade()
    Path("outcome.json").write_text(json.dumps([time.monotonic() - began, passed]))


if __name__ == "__main__":
    main()
