"""The plug-in for TRL, called as GRPOTrainer calls it. cli/interop/trl_test.py uses TRL itself."""

import asyncio
from types import SimpleNamespace

import dsec
import pytest
from dsec.plugins.trl import DsecJob
from hosted_job import TOKEN, kill_runner
from training_job import COMMAND_THAT_IS_ABORTED, listed_rollouts, training_job


@pytest.fixture
def hosted(home):
    with training_job({"agent.timeout": "3s"}) as job:
        yield job


@pytest.fixture
def job(hosted):
    with DsecJob(hosted.url, token=TOKEN, patience=0.5) as opened:
        yield opened


def call_together(*calls):
    """As TRL makes one turn's calls. It shows the model an exception, and goes on."""

    async def gather():
        return await asyncio.gather(*calls, return_exceptions=True)

    return asyncio.run(gather())


def environments_for(job, task, count):
    environments = [job.environment() for _ in range(count)]
    for environment in environments:
        environment.reset(task=task, prompt="")
    return environments


def test_completions_are_graded_once_and_a_broken_grader_gives_no_reward(job, hosted):
    messages = [
        {"role": "assistant", "content": "first"},
        {"role": "assistant", "content": "pear"},
        {"role": "tool", "content": "last"},
    ]
    completions = ["apple", "$(echo apple)", "", "\0\ud800", messages, "broken"]
    tasks = ["apple"] * 4 + ["pear", "broken"]
    metrics = {}
    for step in (1, 1, 2):
        assert job.reward(
            completions,
            task=tasks,
            trainer_state=SimpleNamespace(global_step=step),
            log_metric=metrics.__setitem__,
        ) == [1, 0, 0, 0, 1, None]
        assert len(listed_rollouts(hosted)) == 6 * step
    assert metrics == {"dsec/unscored": 1 / 6}


def test_a_row_without_a_known_task_raises(job):
    with pytest.raises(dsec.InvalidError, match="no column 'task'"):
        job.reward(["apple"], id=["apple"])
    with pytest.raises(dsec.NotFoundError, match="plum"):
        job.reward(["plum"], task=["plum"])


def test_a_rollout_that_dsec_loses_gets_the_mean_of_its_group(job):
    right, wrong, lost, slow = environments = environments_for(job, "apple", 4)
    outputs = call_together(
        right.bash(command="sleep 0.2; printf a > word"),
        getattr(right, "append-word")(word="pp"),
        wrong.bash(script="\ud800"),
        lost.bash(command=COMMAND_THAT_IS_ABORTED),
        slow.bash(command="sleep 60"),
        slow.bash(command="printf app > word"),
    )
    assert "command" in outputs[2]
    assert isinstance(outputs[3], dsec.ConflictError)
    assert "ended: timeout" in outputs[4] and "did not run" in outputs[5]
    rewards = job.reward(["le"] * 4, task=["apple"] * 4, environments=environments)
    assert rewards == [1, 0, 1 / 3, 0]


def test_work_is_not_graded_after_a_call_that_never_reached_the_host(job, hosted, home):
    [environment] = environments_for(job, "apple", 1)
    call_together(environment.bash(command="true"))
    kill_runner(home)
    [failure] = call_together(environment.bash(command="printf apple > word"))
    assert isinstance(failure, dsec.UnavailableError)
    with dsec.Client(token=TOKEN) as client:
        address = hosted.url.removeprefix("http://")
        client.start_job("eval.toml", key="k", listen=address)
    with pytest.raises(dsec.UnavailableError):
        job.reward([""], task=["apple"], environments=[environment])

    environment.reset(task="pear")
    assert [each.outcome.status for each in listed_rollouts(hosted)] == ["error"] * 2
    assert job.reward(["pear"], task=["pear"], environments=[environment]) == [1]


@pytest.mark.parametrize(
    ("name", "argument"), [("reset", "word"), ("search", "max-count")]
)
def test_a_tool_that_cannot_be_a_method_is_refused(home, name, argument):
    parameters = {"properties": {argument: {"type": "string"}}}
    tool = {"name": name, "description": "d", "run": "true", "parameters": parameters}
    with (
        training_job({"agent.tool": [tool]}) as hosted,
        DsecJob(hosted.url, token=TOKEN) as job,
        pytest.raises(dsec.InvalidError, match=f"TRL cannot offer.*'{name}'"),
    ):
        job.environment()
