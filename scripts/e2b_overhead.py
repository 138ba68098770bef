"""Measures one sandbox's life through E2B's Python SDK, and through dsec's own, on one node.

Run it as root, after scripts/test:

    PYTHONPATH=build/e2b/python:sdk/python:cli/testing python3 scripts/e2b_overhead.py [ROUNDS]
"""

import importlib
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import dsec

BUILD = Path(__file__).resolve().parents[1] / "build"
WARM_UP_ROUNDS = 10
# What E2B's SDK runs for commands.run("true").
COMMAND = ["/bin/bash", "-l", "-c", "true"]

Life = tuple[Callable[[], Any], Callable[[Any], object], Callable[[Any], object]]


def time_one_life(life: Life) -> list[float]:
    """The milliseconds that creating, running the command and killing take, and their sum."""
    create, run, kill = life
    start = time.perf_counter()
    sandbox = create()
    created = time.perf_counter()
    run(sandbox)
    ran = time.perf_counter()
    kill(sandbox)
    end = time.perf_counter()
    return [
        1000 * each for each in (created - start, ran - created, end - ran, end - start)
    ]


def main() -> None:
    rounds = int(sys.argv[1]) if len(sys.argv) > 1 else 300
    # These two are found only through PYTHONPATH.
    e2b = importlib.import_module("e2b")
    servers = importlib.import_module("e2b_servers")
    os.environ["PATH"] = f"{BUILD}{os.pathsep}{os.environ['PATH']}"
    with (
        servers.server("node serve --e2b", BUILD / "fixture") as url,
        dsec.Client(url, token=servers.TOKEN) as client,
    ):
        servers.point_sdk_at(url, os.environ.__setitem__)
        lives: dict[str, Life] = {
            "E2B's SDK": (
                lambda: e2b.Sandbox.create("python", allow_internet_access=False),
                lambda sandbox: sandbox.commands.run("true"),
                lambda sandbox: sandbox.kill(),
            ),
            "dsec's SDK": (
                lambda: client.create("python"),
                lambda sandbox: sandbox.exec(COMMAND, timeout=60),
                lambda sandbox: sandbox.stop(),
            ),
        }
        # The two take turns, so that a change in the machine's load reaches both.
        samples = [
            {name: time_one_life(life) for name, life in lives.items()}
            for _ in range(WARM_UP_ROUNDS + rounds)
        ][WARM_UP_ROUNDS:]
    print(
        f"{'median ms':12}",
        *(f"{name:>8}" for name in ("create", "command", "kill", "all")),
    )
    for name in lives:
        columns = zip(*(sample[name] for sample in samples))
        print(
            f"{name:12}", *(f"{statistics.median(column):8.1f}" for column in columns)
        )


if __name__ == "__main__":
    main()
