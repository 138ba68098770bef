"""Jobs, trainers, the paper's names and the example."""

import asyncio
import hashlib
import io
import json
import os
import signal
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

import dsec

MANIFEST = """
env = "python"
[tasks]
file = "tasks.jsonl"
prompt = "Write {{id}}."
[agent]
kind = "script"
steps = ["sleep {{sleep}}; echo {{id}} > answer"]
[verify]
run = 'test "$(cat answer)" = {{id}}'
"""


@pytest.fixture
def manifest(folder):
    """Its task "slow" takes an hour."""
    Path("tasks.jsonl").write_text('{"id": "quick", "sleep": 0}\n{"id": "slow", "sleep": 3600}\n')
    Path("-my eval.toml").write_text(MANIFEST)
    return "-my eval.toml"


def runner_of(home):
    """The one process whose output is a log of this home."""
    [log] = home.glob("runs/*.log")
    for output in Path("/proc").glob("[0-9]*/fd/1"):
        if os.path.realpath(output) == str(log.resolve()):
            return int(output.parts[2])


def test_results_arrive_while_the_job_runs(client, manifest):
    job = client.start_job(manifest)
    results = job.results()
    first = next(results)
    assert (first.task, first.reward, job.status().pending) == ("quick", 1, 1)
    assert job.transcript(first.rollout)["prompt"] == "Write quick."
    job.cancel()
    with pytest.raises(dsec.UnfinishedError, match="cancelled"):
        next(results)


def test_a_restarted_reader_gets_the_same_job_and_only_what_is_new(client, manifest):
    overrides = {
        "tasks.ids": ["quick"],
        "samples": 5,
        "name": 'a "b"\n\x7f',
        "runtime.env": {"A": "1"},
    }
    first = client.start_job(manifest, overrides, key="epoch 1")
    seen = {next(first.results()).rollout}
    with dsec.Client() as restarted:
        job = restarted.start_job(manifest, overrides, key="epoch 1")
        rest = [result.rollout for result in job.results(seen=seen)]
        assert sorted([*seen, *rest]) == [f"{first.id}-{n}" for n in range(1, 6)]
        assert restarted.job(job.id).wait().name == overrides["name"]
        assert restarted.start_job(manifest, overrides, key="epoch 1").id == first.id
        other = restarted.start_job(manifest, overrides, key="epoch 2")
        assert other.wait().job != first.id


def test_a_reader_goes_on_from_a_cursor_and_reads_no_result_twice(client, manifest):
    Path("tasks.jsonl").write_text(
        "".join(f'{{"id": "t{n}", "sleep": {sleep}}}\n' for n, sleep in enumerate((1, 0, 0.5)))
    )
    program = Path("logging-dsec").absolute()
    program.write_text('#!/bin/bash\nset -o pipefail\ndsec "$@" | tee -a printed\n')
    program.chmod(0o755)
    started = client.start_job(manifest, {"concurrency": 3})
    with dsec.Client(program=program) as logging:
        results = list(logging.job(started.id).results())
    assert sorted(result.task for result in results) == ["t0", "t1", "t2"]
    pages = [json.loads(line) for line in Path("printed").read_text().splitlines()]
    assert len(pages) > 1 and sum(len(page["results"]) for page in pages) == 3

    assert list(started.results(after=results[0].cursor)) == results[1:]
    assert list(started.results(after=results[2].cursor)) == []
    with pytest.raises(dsec.InvalidError, match="no cursor 1000"):
        next(started.results(after=1000))


def test_workers_that_start_together_share_one_job(home, manifest):
    async def main():
        async with dsec.AsyncClient() as client:
            starts = (client.start_job(manifest, {"tasks.limit": 1}, key="k") for _ in range(4))
            jobs = await asyncio.gather(*starts)
            assert len({job.id for job in jobs}) == 1
            assert [result.reward async for result in jobs[0].results()] == [1]

    asyncio.run(main())


def test_bad_input_raises_the_programs_own_words(client, manifest):
    with pytest.raises(dsec.InvalidError, match="unknown key 'sample'") as raised:
        client.start_job(manifest, {"sample": 2})
    assert raised.value.hint == "did you mean 'samples'?"
    with pytest.raises(dsec.InvalidError, match="absent.toml"):
        client.build("absent.toml")


def test_a_trainer_carries_on_after_it_and_its_host_have_died(client, home, manifest):
    def start():
        with dsec.Client(token="secret") as own:
            return own.start_job(
                manifest, {"agent.kind": "external"}, key="k", listen="127.0.0.1:0"
            )

    job = start()
    with dsec.Trainer(job.url, token="secret") as trainer:
        assert trainer.tasks() == ["quick", "slow"]
        rollout = trainer.start_rollout("quick", key="one", metadata={"epoch": 1})
        assert (rollout.prompt, rollout.step("x=quick; echo set").output) == (
            "Write quick.",
            "set\n",
        )
    os.kill(runner_of(home), signal.SIGKILL)
    with pytest.raises(dsec.UnfinishedError, match="interrupted"):
        job.wait()

    job = start()
    with dsec.Trainer(job.url, token="secret") as trainer:
        rollout = trainer.start_rollout("quick", key="one")
        assert [step.output for step in rollout.steps] == ["set\n"]
        trainer.pause_job()
        assert trainer.job().paused
        trainer.resume_job()
        rollout.renew()
        assert rollout.step("echo $x > answer").step == 2
        assert rollout.finish().reward == 1
        assert trainer.start_rollout("slow").abort().reward is None
        with pytest.raises(dsec.NotFoundError):
            trainer.start_rollout("absent")
        trainer.close_job()
    assert {result.task: result.metadata for result in job.results()} == {
        "quick": {"epoch": 1},
        "slow": None,
    }


def test_the_papers_names(home):
    async def main():
        client = dsec.DSecClient()
        await client.open()
        args = dsec.DSecContainerRunArgs(
            container_image="python",
            memory_limit_mb=64,
            cpu_cores_limit=1,
            ttl_running_stop=300,
            network_rules={"npm": False, "pypi": True},
            init_user="nobody",
        )
        sandbox = await client.run_container(args, timeout=60)
        assert (sandbox.info.network.allow, sandbox.info.idle_timeout) == (["pypi"], 300)
        assert (await sandbox.run_shell("id -un | tee who")).stdout == "nobody\n"
        assert not (await sandbox.exec(["python3", "-c", "b'x' * 200_000_000"])).ok
        packed = await sandbox.pack_diff()
        await sandbox.stop()
        again = await client.run_container(dsec.DSecContainerRunArgs(container_image=packed))
        assert await again.read_file("who") == b"nobody\n"
        await client.close()

    asyncio.run(main())


def test_run_container_imports_an_oci_image(home):
    def blob(kind, data):
        digest = hashlib.sha256(data).hexdigest()
        Path("images/one/blobs/sha256", digest).write_bytes(data)
        media = f"application/vnd.oci.image.{kind}"
        return {"mediaType": media, "digest": f"sha256:{digest}", "size": len(data)}

    Path("images/one/blobs/sha256").mkdir(parents=True)
    Path("note").write_text("imported")
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w") as tar:
        tar.add("note")
    layer = blob("layer.v1.tar", archive.getvalue())
    config = {"os": "linux", "architecture": "amd64", "rootfs": {"diff_ids": [layer["digest"]]}}
    image = {"config": blob("config.v1+json", json.dumps(config).encode()), "layers": [layer]}
    index = [blob("manifest.v1+json", json.dumps({"schemaVersion": 2, **image}).encode())]
    Path("images/one/index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": index}))
    Path("images/one/oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')

    async def main():
        async with dsec.DSecClient() as client:
            args = dsec.DSecContainerRunArgs(container_image="oci:images/one")
            for sandbox in await asyncio.gather(*(client.run_container(args) for _ in range(2))):
                assert await sandbox.read_file("/note") == b"imported"

    asyncio.run(main())


def test_the_example_learns_the_same_with_and_without_a_preemption(client, source):
    def train(*arguments):
        command = [sys.executable, source / "testdata/examples/forks/train.py", *arguments]
        return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)

    before = train("preempted.json", "--preempt")
    assert before.returncode == os.EX_TEMPFAIL
    assert [each.info.state for each in client.sandboxes()].count("paused") == 8
    after, straight = train("preempted.json"), train("straight.json")
    assert (after.returncode, client.sandboxes()) == (0, [])
    assert (
        before.stdout.splitlines()[:-1] + after.stdout.splitlines() == straight.stdout.splitlines()
    )
    assert "round 5: mean reward 1.00" in straight.stdout
