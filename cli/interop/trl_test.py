"""TRL's GRPOTrainer trains on the CPU, with rewards and an environment from dsec."""

import json
import os
import re
import socket
import statistics
import subprocess
from pathlib import Path

import pytest
from dsec_jobs import dsec_json
from hosted_job import count_rows, eventually, kill_runner
from training_job import COMMAND_THAT_IS_ABORTED, hermes_call, training_job

PROGRAM = Path(__file__).with_name("trl_test_program.py")


@pytest.fixture
def python(installed_with_torch):
    return installed_with_torch("trl/bin/python")


def test_the_example_learns_and_goes_on_after_it_is_killed(python, home, source):
    train = [python, source / "testdata/examples/rl/train.py", "run"]
    batch = 32
    # It is killed in step 6, and its newest checkpoint is of step 4.
    with subprocess.Popen(train) as first:
        try:
            eventually(
                lambda: first.poll() or count_rows(home, "rollouts") > 5 * batch, 1800
            )
            assert first.poll() is None
        finally:
            first.kill()
    kill_runner(home)
    Path("run/checkpoint-8").mkdir()  # As if the kill had come during a save.
    Path("run/checkpoint-8/trainer_state.json").touch()

    output = subprocess.check_output(train, text=True, timeout=1800)
    assert output.count("'step_time'") == 8, "it took only the steps 5 to 12"
    means = re.findall(r"^step \d+: mean reward (.*)$", output, re.MULTILINE)
    print("mean reward of each step:", *means)
    means = list(map(float, means))
    assert len(means) == 12
    # Each step has every task, and the first has the untrained model. With a learning rate of 0,
    # the last four steps stay near the first.
    assert statistics.mean(means[-4:]) > means[0] + 0.3

    # The steps 5 and 6 sampled the same completions again, and dsec did not grade them again.
    [job] = dsec_json("jobs")
    assert (job["state"], job["rollouts"], job["errors"]) == ("finished", 12 * batch, 0)
    assert job["mean_reward"] == pytest.approx(statistics.mean(means), abs=0.01)


@pytest.mark.parametrize("processes", [1, 2])
def test_a_step_with_tools_gives_a_lost_rollout_no_advantage(python, processes):
    scripts = [
        [
            hermes_call("write_file", path="word", content="a")
            + hermes_call("append-word", word="pp"),
            hermes_call("bash", command="tr a-z A-Z < word"),
            "le",
        ],
        [hermes_call("append-word", mood="bored"), "apple?"],
        [hermes_call("bash", command=COMMAND_THAT_IS_ABORTED), "apple"],
        ["pear"],
    ]
    with training_job() as job:
        arguments = json.dumps({"url": job.url, "task": "apple", "scripts": scripts})
        workers = [
            subprocess.Popen([python, PROGRAM, arguments], env=os.environ | variables)
            for variables in variables_of_ranks(processes)
        ]
        try:
            assert [worker.wait(900) for worker in workers] == [0] * processes
        finally:
            for worker in workers:
                worker.kill()

    result = json.loads(Path("result.json").read_text())
    assert result["rewards"] == pytest.approx([1, 0, 1 / 3, 0])
    right, wrong, lost, _ = result["advantages"]
    assert right > 0 > wrong and lost == pytest.approx(0, abs=1e-5)
    assert result["metrics"]["dsec/unscored"] == 0.25
    assert result["metrics"]["grad_norm"] > 0
    assert result["completions"][0][-2]["content"] == "APP"

    tools = {tool["name"]: tool for tool in result["tools"]}
    assert set(tools) == {"append-word", "bash", "edit_file", "view_file", "write_file"}
    appending = tools["append-word"]
    assert appending["description"] == "Appends a word to the file. returns: nothing."
    assert appending["parameters"]["required"] == ["word"]
    properties = appending["parameters"]["properties"]
    assert properties["word"] == {"type": "string", "description": "What to append."}
    assert properties["mood"]["enum"] == ["calm", "loud"]
    assert properties["counts"]["items"] == {"type": "integer"}


def variables_of_ranks(processes):
    """What torchrun would set for each process, on loopback."""
    if processes == 1:
        return [{}]
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)}
    shared |= {"WORLD_SIZE": str(processes), "GLOO_SOCKET_IFNAME": "lo"}
    return [shared | {"RANK": str(n), "LOCAL_RANK": str(n)} for n in range(processes)]
