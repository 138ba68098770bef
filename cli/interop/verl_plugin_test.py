"""verl's own workers find the agent loop and the reward function through verl's configuration."""

import json
import subprocess
from pathlib import Path

import pytest
from small_model_template import TEMPLATE_WITH_TOOLS
from training_job import (
    COMMAND_THAT_IS_ABORTED,
    hermes_call,
    listed_rollouts,
    training_job,
)

PROGRAM = Path(__file__).with_name("verl_plugin_test_program.py")


@pytest.fixture
def job(home):
    with training_job({"agent.timeout": "5s"}) as hosted:
        yield hosted


@pytest.fixture
def run(installed_with_torch, job):
    python = installed_with_torch("verl/bin/python")
    write = [python, "-m", "dsec.plugins.verl", job.url, "tasks-for-verl.jsonl"]
    subprocess.run(write, check=True, timeout=600)

    def run_cases(overrides, cases):
        arguments = {
            "overrides": ["data.train_files=tasks-for-verl.jsonl", *overrides],
            "chat_template": TEMPLATE_WITH_TOOLS,
            "cases": cases,
        }
        text = json.dumps(arguments).encode()
        subprocess.run([python, PROGRAM], input=text, check=True, timeout=900)
        return json.loads(Path("result.json").read_text())

    return run_cases


def test_the_agent_loop_works_in_a_sandbox_and_never_scores_a_failure(run, job, client):
    loop = {
        "name": "dsec",
        "_target_": "dsec.plugins.verl.DsecAgentLoop",
        "url": job.url,
    }
    Path("dsec.yaml").write_text(json.dumps([loop]))
    overrides = [
        "actor_rollout_ref.rollout.agent.agent_loop_config_path=dsec.yaml",
        "actor_rollout_ref.rollout.agent.default_agent_loop=dsec",
        "actor_rollout_ref.rollout.multi_turn.max_parallel_calls=4",
    ]
    honest = [
        hermes_call("write_file", path="word", content="a")
        + hermes_call("append-word", word="pp"),
        hermes_call("bash", command="tr a-z A-Z < word"),
        "le",
    ]
    cases = [
        ("apple", honest),
        ("pear", [hermes_call("bash", script="ls") + hermes_call("other"), "plum"]),
        ("pear", [hermes_call("bash", command="sleep 60")]),
        ("pear", [hermes_call("bash", command=COMMAND_THAT_IS_ABORTED), "pear"]),
        ("broken", ["broken"]),
        ("pear", [hermes_call("bash", command="true")]),  # The server fails in turn 2.
    ]
    right, wrong, slow, lost, broken, unanswered = run(overrides, cases)

    assert right["reward"] == 1, right
    assert (
        "Give the word apple." in right["prompt"] and "append-word" in right["prompt"]
    )
    assert "APP" in right["response"]
    assert right["trained"] == "".join(f"{reply}<|im_end|>" for reply in honest)
    assert (wrong["reward"], slow["reward"]) == (0, 0)
    assert "Unknown function 'other'" in wrong["response"]
    assert lost["raised"].startswith("UnscoredError") and "aborted" in lost["raised"]
    assert broken["raised"].startswith("UnscoredError")
    assert unanswered["raised"].startswith("IndexError")

    rollouts = listed_rollouts(job)
    assert (rollouts[0].rollout, rollouts[0].steps) == (right["rollout"], 3)
    statuses = [rollout.outcome.status for rollout in rollouts]
    assert statuses == ["passed", "failed", "failed", "error", "error", "error"]
    assert client.sandboxes() == []


@pytest.mark.parametrize("manager", ["naive", "dapo"])
def test_the_reward_function_grades_a_completion_and_never_scores_a_failure(
    run, job, manager
):
    overrides = [
        "reward.custom_reward_function.path=pkg://dsec.plugins.verl",
        f"+reward.custom_reward_function.reward_kwargs.url={job.url}",
        f"reward.reward_manager.name={manager}",
    ]
    cases = [("apple", ["apple"]), ("pear", ["apple"]), ("broken", ["broken"])]
    right, wrong, broken = run(overrides, cases)
    assert (right.get("reward"), wrong.get("reward")) == (1, 0), right
    assert broken["raised"].startswith("UnscoredError")
