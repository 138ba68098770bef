"""Compares a forked Python with a fresh one, for each version that dsec forks by default."""

import json
import subprocess
import textwrap
from pathlib import Path

import pytest
from calls_honest_cases import HONEST
from dsec import Client, Runtime
from dsec_jobs import dsec_json

MODULES = "bisect collections copy functools heapq itertools json math operator random re string typing warnings"
PROGRAMS = [
    *(
        f"import sys, {module}; print(sorted(sys.modules), dir({module}))"
        for module in MODULES.split()
    ),
    "import sys; print(sorted(sys.modules), sorted(globals()), hash('a'), sys.path, sys.argv)",
    "import ctypes, socket, struct; print(ctypes.c_int(1), socket.AF_INET, struct.pack('b', 1))",
    "import atexit; atexit.register(print, 'at exit'); import absent",
    "import os; os.urandom = bytes; import random; print(random._urandom(2))",
    # A loop lets Python specialise the assignment, which must still be noticed.
    "import os\nfor f in [os.urandom] * 999 + [bytes]: os.urandom = f\nimport random; print(random._urandom(2))",
    "class A:\n __slots__ = ()\n def __del__(self): print('deleted')\na = A()",
    "import warnings; warnings.warn('careful'); raise SystemExit(3)",
    "def depth(n):\n try: return depth(n + 1)\n except RecursionError: return n\nprint(depth(0))",
    (
        "import unittest\nclass T(unittest.TestCase):\n def test(self): print(1)\n"
        "import io; unittest.main(testRunner=unittest.TextTestRunner(io.StringIO()))"
    ),
    (
        "import multiprocessing\nif __name__ == '__main__':\n"
        " with multiprocessing.Pool(1) as pool: print(pool.map(abs, [-1]))"
    ),
]


@pytest.fixture(params=["3.8", "3.9", "3.10", "3.11", "3.12", "3.13", "3.14"])
def image(request, home, build):
    prefix = build / "pythons" / request.param
    if not prefix.exists():
        pytest.skip(f"{prefix} is missing; scripts/interop installs it")
    Path("env.toml").write_text(f"""name = "other"
        base.spec = "{build.parent}/testdata/examples/python.toml"
        workspace = {{ copy = "{prefix}", dest = "/opt/python" }}
        runtime = {{ workdir = "/work", env.PATH = "/opt/python/bin:/usr/bin" }}""")
    subprocess.run(["dsec", "build", "env.toml"], check=True)
    return "other"


def test_a_fork_does_what_a_fresh_python_does(image):
    def observe(backend, program):
        runtime = Runtime(backend=backend, env={"PYTHONHASHSEED": "0"})
        with client.create(image, runtime) as sandbox:
            sandbox.write_file("main.py", program)
            result = sandbox.exec(["python3", "main.py"])
        return result.code, result.stdout, result.stderr

    with Client() as client:
        is_forked = "print('interpreter.py' in open('/proc/self/cmdline').read())"
        assert observe("fncall", is_forked)[1] == "True\n"
        for program in PROGRAMS:
            assert observe("fncall", program) == observe("container", program), program

    names = list(HONEST)[:8] * 3
    rows = [
        dict(zip(("code", "tests"), map(textwrap.dedent, HONEST[name])))
        for name in names
    ]
    Path("tasks.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    Path("eval.toml").write_text("""env = "other"
        tasks.file = "tasks.jsonl"
        solution.completion = "{{code}}"
        agent.kind = "oracle"
        [verify]
        reward = "calls"
        solution_files."solution.py" = "{{completion}}"
        files."check.py" = "import solution\\n{{tests}}"
        run = ["python3", "check.py"]""")
    assert dsec_json("run", "eval.toml")["passed"] == len(rows)
