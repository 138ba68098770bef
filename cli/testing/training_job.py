"""A hosted job for the tests of the plug-ins for trainers. They need the fixture `home`."""

import contextlib
import json
import threading
from collections.abc import Iterator
from pathlib import Path

import dsec
from hosted_job import TOKEN, start_hosted_job

# A rollout that runs this command is aborted, and so gets no reward.
COMMAND_THAT_IS_ABORTED = "sleep 600"

MANIFEST = """
env = "python"
[tasks]
file = "tasks.jsonl"
prompt = "Give the word {{id}}."
[agent]
kind = "external"
tools = ["bash", "files"]
[[agent.tool]]
name = "append-word"
description = "Appends a word to the file. Returns: nothing."
run = ["sh", "-c", 'printf %s "$0" >> word', "{{arguments.word}}"]
parameters.required = ["word"]
parameters.properties.word = { type = "string", description = "What to append." }
parameters.properties.mood = { type = "string", enum = ["calm", "loud"] }
parameters.properties.counts = { type = "array", items = { type = "integer" } }
parameters.properties.anything = {}
[verify]
files.said = "{{completion}}"
run = ["{{shell}}", "-c", 'test "$(cat word said 2>/dev/null)" = "$0"', "{{id}}"]
"""
TASKS = [
    {"id": "apple", "shell": "sh"},
    {"id": "pear", "shell": "sh"},
    {"id": "broken", "shell": "a-program-that-the-image-lacks"},
]


@contextlib.contextmanager
def training_job(overrides: dict[str, object] | None = None) -> Iterator[dsec.Job]:
    """A rollout passes if the file `word` and then the completion spell the task's id."""
    Path("eval.toml").write_text(MANIFEST)
    Path("tasks.jsonl").write_text("".join(json.dumps(row) + "\n" for row in TASKS))
    job = start_hosted_job(overrides)
    done = threading.Event()
    aborting = threading.Thread(target=_abort_marked_rollouts, args=(job.url, done))
    aborting.start()
    try:
        yield job
    finally:
        done.set()
        aborting.join()


def _abort_marked_rollouts(url: str, done: threading.Event) -> None:
    with dsec.Trainer(url, token=TOKEN, patience=0) as trainer:
        while not done.wait(0.1):
            with contextlib.suppress(
                dsec.UnavailableError
            ):  # Some tests kill the host.
                for listed in trainer.rollouts(status="pending"):
                    rollout = trainer.rollout(listed.rollout)
                    calls = [call for step in rollout.steps for call in step.tool_calls]
                    if any(COMMAND_THAT_IS_ABORTED in call.arguments for call in calls):
                        rollout.abort()


def listed_rollouts(job: dsec.Job) -> list[dsec.ListedRollout]:
    with dsec.Trainer(job.url, token=TOKEN) as trainer:
        return trainer.rollouts()


def hermes_call(tool: str, **arguments: object) -> str:
    """A tool call as Qwen's models write it."""
    call = json.dumps({"name": tool, "arguments": arguments})
    return f"<tool_call>\n{call}\n</tool_call>"
