"""A job's verifiers come from a pool without being told to, and give the same results there."""

import os
from pathlib import Path

import pytest
from dsec_jobs import dsec_json, overrides, write_tasks

pytestmark = [
    pytest.mark.usefixtures("home"),
    pytest.mark.skipif(os.geteuid() != 0, reason="a pool for containers needs cgroups"),
]

# Each rollout prints whether it was forked, and then what must not depend on that.
MANIFEST = '''
env = "python"
concurrency = 1
tasks.file = "tasks.jsonl"
agent.kind = "nop"
[verify]
run = "python3 check.py"
files."check.py" = """
import collections, os, sys
print("interpreter.py" in open("/proc/self/cmdline").read(), os.readlink("/proc/self/ns/net"))
print(hash("a"), "typing" in sys.modules, hasattr(collections, "abc"), os.path.exists("trace"))
open("trace", "w").close()
"""
'''
CALLS = MANIFEST.replace("import collections,", "import solution, collections,") + (
    'reward = "calls"\nsolution_files."solution.py" = ""'
)
ROLLOUTS = 12


def run_job(manifest, *assignments):
    """For each rollout: whether it was forked, its network namespace, and the second line."""
    write_tasks(ROLLOUTS)
    Path("eval.toml").write_text(manifest)
    summary = dsec_json("run", "eval.toml", *overrides(*assignments))
    assert summary["passed"] == ROLLOUTS
    outputs = [
        dsec_json("show", each["rollout"])["verifier_stdout"]
        for each in dsec_json("results")
    ]
    return list(zip(*(output.split(maxsplit=2) for output in outputs)))


@pytest.mark.parametrize("manifest", [MANIFEST, CALLS], ids=["exit", "calls"])
def test_later_verifiers_are_forked_and_see_what_the_first_saw(manifest):
    forked, networks, seen = run_job(manifest)
    assert (forked[0], forked[-1]) == ("False", "True")
    assert len(set(networks[2:])) < ROLLOUTS - 2, "no slot was used again"
    assert len(set(seen)) == 1 and seen[0].endswith("False False False\n")


def test_a_named_backend_is_not_replaced():
    forked, _, seen = run_job(MANIFEST, "runtime.backend=container")
    assert set(forked) == {"False"} and len(set(seen)) == 1


def test_a_random_hash_seed_is_never_shared():
    forked, _, seen = run_job(MANIFEST, "verify.env.PYTHONHASHSEED=random")
    assert set(forked) == {"False"} and len(set(seen)) == ROLLOUTS
