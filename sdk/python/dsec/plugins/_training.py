"""What the plug-ins for trainers share: rollouts of a job that `dsec run --listen` hosts."""

import asyncio
import contextlib
import json
from collections.abc import Mapping
from typing import Any

from ..errors import ConflictError, DsecError, InvalidError
from ..records import Outcome, ToolCall
from ..trainer import AsyncRollout, AsyncTrainer

_KEY_OF_TOOL_LISTING = "tool-definitions"
_ABORT_TIMEOUT = 5.0


class UnscoredError(DsecError):
    """A rollout has no reward, because dsec, the host or the grader failed."""

    code = "unscored"


class TrainingRollout:
    """A rollout that starts at its first use, and that remembers a failure of dsec.

    TRL and verl both catch a tool's exception, show its text to the model, and then ask for the
    reward. The model would lose its reward through no fault of its own. So after a failure,
    `finish` raises it again in place of grading the work.
    """

    def __init__(
        self, trainer: AsyncTrainer, task: object, key: str | None = None, group: str | None = None
    ) -> None:
        if not isinstance(task, str):
            raise InvalidError(f"a row of the data set needs a task's id as a string, not {task!r}")
        self.task = task
        self.has_ended = False
        """Whether further tool calls would do nothing."""
        self._trainer = trainer
        self._key = key
        self._group = group
        self._rollout: AsyncRollout | None = None
        self._failure: Exception | None = None
        self._turn = asyncio.Lock()  # Hosts make the calls of one turn all at once.

    @property
    def id(self) -> str | None:
        return self._rollout.id if self._rollout else None

    async def start(self) -> AsyncRollout:
        if self._rollout is None:
            self._rollout = await self._trainer.start_rollout(
                self.task, key=self._key, group=self._group
            )
        return self._rollout

    async def call_tool(self, name: str, arguments: Mapping[str, Any]) -> str:
        """Returns the text for the model. Calls run in the order in which they were made."""
        async with self._turn:
            if self.has_ended:
                return "The call did not run, because the rollout has ended."
            try:
                return await self._take_step(ToolCall(name, json.dumps(arguments)))
            except Exception as failure:
                self._failure, self.has_ended = failure, True
                raise

    async def _take_step(self, call: ToolCall) -> str:
        step = await (await self.start()).step(tool_calls=[call])
        if not step.ending:
            return step.output
        self.has_ended = True
        return f"{step.output}\n[The rollout has ended: {step.ending}.]".lstrip()

    async def finish(self, completion: str) -> float:
        """Grades the work. Raises UnscoredError if only this rollout failed.

        Any other exception is a failure of the whole job, such as a host that does not answer.
        """
        if self._failure and not (self._rollout and isinstance(self._failure, ConflictError)):
            raise self._failure
        rollout = await self.start()
        # A step gets a conflict once its rollout is an error. Aborting then gives that error.
        ending = rollout.abort() if self._failure else rollout.finish(_as_utf8(completion))
        return _reward_of(rollout, await ending)

    async def abandon(self) -> None:
        """Frees the sandbox of an unfinished rollout. If that fails, the rollout expires later."""
        if self._rollout and self._rollout.outcome.status == "pending":
            with contextlib.suppress(DsecError, asyncio.TimeoutError):
                await asyncio.wait_for(self._rollout.abort(), _ABORT_TIMEOUT)


def _reward_of(rollout: AsyncRollout, outcome: Outcome) -> float:
    if outcome.reward is None:
        raise UnscoredError(
            f"rollout {rollout.id} of task {rollout.task} has no reward: {outcome.error}",
            f"see: dsec show {rollout.id}",
        )
    return float(outcome.reward)


def _as_utf8(text: str) -> str:
    """Replaces lone surrogates, which a model can write as JSON escapes and dsec would refuse."""
    return text.encode(errors="replace").decode()


async def read_tool_definitions(trainer: AsyncTrainer) -> list[dict[str, Any]]:
    """The tools of the job's first task. Only a rollout has them, so the job gets one for this."""
    tasks = await trainer.tasks()
    if not tasks:
        raise InvalidError("the job has no tasks")
    rollout = await trainer.start_rollout(tasks[0], key=_KEY_OF_TOOL_LISTING)
    outcome = await rollout.abort()
    if not rollout.tools:
        raise InvalidError(f"the job has no tools, or could not list them: {outcome.error}")
    return rollout.tools
