"""Measures what one sandbox costs in each program that has a plug-in, beside its local back end.

Run it through: scripts/interop --bench [--rounds N] [--count N] [HOST...]
docs/performance.md has the method.
"""

import argparse
import contextlib
import os
import secrets
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import dsec
from conftest import NO_TELEMETRY  # type: ignore[import]

SOURCE = Path(__file__).resolve().parents[2]
BUILD = SOURCE / "build"

# For each host: its Python environment in build/, and its back ends in plugins_bench_hosts.py.
HOSTS = {
    "inspect": ("inspect", ["dsec", "local"]),
    "mini-swe-agent": ("python3.10", ["dsec", "local", "bubblewrap"]),
    "harbor": ("harbor", ["dsec"]),
    "trl": ("trl", ["dsec-reward", "dsec-environment"]),
    "verl": ("verl", ["dsec", "local"]),
}
MANIFEST = """
env = "python"
tasks = { file = "tasks.jsonl", prompt = "Work." }
agent = { kind = "external" }
verify = { run = ["true"] }
"""


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float


def cpu_seconds_of_descendants() -> float:
    """Of the host program, the node, the runner and the sandboxes, with those that have ended."""
    children: dict[int, list[int]] = {}
    ticks = {}
    for file in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):  # The process has just ended.
            fields = file.read_text().rpartition(")")[2].split()
            children.setdefault(int(fields[1]), []).append(int(file.parent.name))
            ticks[int(file.parent.name)] = sum(map(int, fields[11:15]))
    descendants = children[os.getpid()]
    for process in descendants:  # The list grows meanwhile.
        descendants.extend(children.get(process, []))
    return sum(ticks[process] for process in descendants) / os.sysconf("SC_CLK_TCK")


class HostProcess:
    """One host program, which stays up between measurements so that its imports do not count."""

    def __init__(self, process: "subprocess.Popen[str]") -> None:
        self._process = process

    def run(self, backend: str, count: int) -> Cost:
        assert self._process.stdin and self._process.stdout
        cpu_before, began = cpu_seconds_of_descendants(), time.monotonic()
        print(backend, count, file=self._process.stdin, flush=True)
        if self._process.stdout.readline() != "done\n":
            sys.exit(
                f"error: {backend} failed:\n{Path('host.log').read_text()[-4000:]}"
            )
        wall = time.monotonic() - began
        time.sleep(0.2)  # The node removes a stopped sandbox in the background.
        return Cost(wall, cpu_seconds_of_descendants() - cpu_before)

    def cost_of_one_more(self, backend: str, count: int) -> Cost:
        """Subtracts a run of one sandbox, and with it what the host spends once for each run."""
        one, many = self.run(backend, 1), self.run(backend, 1 + count)
        return Cost((many.wall - one.wall) / count, (many.cpu - one.cpu) / count)


def measure(host: str, url: str, rounds: int, count: int) -> None:
    environment, backends = HOSTS[host]
    program = Path(__file__).with_name("plugins_bench_hosts.py")
    command = [str(BUILD / environment / "bin/python"), str(program), host, url]
    pipe = subprocess.PIPE
    with (
        open("host.log", "w") as log,
        subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=log, text=True
        ) as process,
    ):
        running = HostProcess(process)
        for backend in backends:
            running.run(
                backend, 2
            )  # Builds the image, and imports what is imported late.
        costs: dict[str, list[Cost]] = {backend: [] for backend in backends}
        for _ in range(rounds):
            for backend in backends:
                costs[backend].append(running.cost_of_one_more(backend, count))
    for backend, measured in costs.items():
        wall = describe([cost.wall for cost in measured])
        cpu = describe([cost.cpu for cost in measured])
        print(f"{host:16}{backend:18}{wall:28}{cpu}", flush=True)


def describe(seconds: list[float]) -> str:
    times = [1000 * each for each in seconds]
    return f"{statistics.median(times):.1f} ({min(times):.1f} to {max(times):.1f})"


@contextlib.contextmanager
def node_and_hosted_job(folder: Path) -> Iterator[str]:
    """Both are children of this process, so that their CPU time counts. Gives the job's URL."""
    for part in ("layers", "images", "names", "cache"):
        stored = BUILD / "fixture/store" / part
        shutil.copytree(stored, folder / "home/store" / part, copy_function=os.link)
    Path("eval.toml").write_text(MANIFEST)
    Path("tasks.jsonl").write_text('{"id": "task"}\n')
    serve = ["dsec", "node", "serve"]
    with subprocess.Popen(serve, stderr=subprocess.PIPE, text=True) as node:
        try:
            if not any("listens on" in line for line in node.stderr or ()):
                sys.exit("error: the node did not start")
            with dsec.Client() as client:
                job = client.start_job("eval.toml", listen="127.0.0.1:0")
            try:
                yield str(job.url)
            finally:
                job.cancel()
        finally:
            node.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--count", type=int, default=40, help="sandboxes in a round")
    parser.add_argument("hosts", nargs="*", metavar="HOST", help=", ".join(HOSTS))
    arguments = parser.parse_args()
    if unknown := set(arguments.hosts) - set(HOSTS):
        parser.error(f"unknown hosts: {', '.join(sorted(unknown))}")
    with tempfile.TemporaryDirectory(prefix="bench-", dir=BUILD) as name:
        os.chdir(name)
        for variable in [
            each for each in os.environ if each.startswith(("DSEC_", "XDG_"))
        ]:
            del os.environ[variable]
        os.environ.update(
            NO_TELEMETRY,
            HOME=name,
            PATH=f"{BUILD}:{os.environ['PATH']}",
            DSEC_HOME=f"{name}/home",
            DSEC_CONFIG=str(SOURCE / "testdata/examples/harbor/config.toml"),
            DSEC_TOKEN=secrets.token_hex(16),
            HF_HUB_CACHE=str(BUILD / "models"),
            OMP_NUM_THREADS="1",
            no_proxy="127.0.0.1,localhost",
        )
        print(
            f"Milliseconds for each sandbox: median (range) of {arguments.rounds} rounds"
        )
        print(f"{'HOST':16}{'BACK END':18}{'WALL':28}CPU")
        with node_and_hosted_job(Path(name)) as url:
            for host in arguments.hosts or HOSTS:
                measure(host, url, arguments.rounds, arguments.count)
        print(f"load average: {os.getloadavg()[1]:.1f}")


if __name__ == "__main__":
    main()
