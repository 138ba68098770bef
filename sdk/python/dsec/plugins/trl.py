# mypy: disable-error-code="import"
"""A reward function and a multi-turn environment for TRL's GRPOTrainer."""

import asyncio
import hashlib
import logging
import os
import statistics
import threading
from collections import defaultdict
from collections.abc import Callable, Coroutine, Mapping, Sequence
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, TypeVar

from .._settings import PathLike
from ..errors import InvalidError
from ..trainer import AsyncTrainer
from ._settings import PATIENCE
from ._tool_methods import tool_method
from ._training import TrainingRollout, UnscoredError, read_tool_definitions

if TYPE_CHECKING:
    from typing_extensions import Self  # Python 3.10 lacks typing.Self.

T = TypeVar("T")
# Plain text, or the messages that the model and its tools have added to the conversation.
Completion = str | Sequence[Mapping[str, Any]]


class DsecJob:
    """A job that `dsec run --listen` hosts. Give its three methods to GRPOTrainer.

    Each row of the data set names one of the job's tasks in `task_column`. The other arguments are
    those of `dsec.Trainer`.
    """

    def __init__(
        self,
        url: str | None,
        *,
        task_column: str = "task",
        token: str | None = None,
        ca: PathLike | None = None,
        patience: float = PATIENCE,
    ) -> None:
        self._trainer = AsyncTrainer(url, token=token, ca=ca, patience=patience)
        self._task_column = task_column
        self._environment_class: type[DsecEnvironment] | None = None
        # TRL calls from its main thread and from its own event loop, so requests get a third.
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="dsec", daemon=True)
        self._thread.start()

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes the connections. The job runs on."""
        if self._loop.is_closed():
            return
        self._submit(self._cancel_requests_and_disconnect()).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def dataset(self, *, conversational: bool = True) -> Any:
        """For `train_dataset`: a row for each task. Its prompt is a user's message, or plain text."""
        from datasets import Dataset

        prompts = self._submit(self._trainer.prompts()).result()
        column: list[object] = list(prompts.values())
        if conversational:
            column = [[{"role": "user", "content": text}] for text in column]
        return Dataset.from_dict({"prompt": column, self._task_column: list(prompts)})

    def environment(self) -> "DsecEnvironment":
        """For `environment_factory`: an object whose methods are the job's tools."""
        if self._environment_class is None:
            tools = self._submit(read_tool_definitions(self._trainer)).result()
            self._environment_class = _environment_class_with(tools)
        return self._environment_class(self)

    def reward(
        self,
        completions: Sequence[Completion],
        *,
        environments: Sequence[object] | None = None,
        trainer_state: Any = None,
        log_metric: Callable[[str, float], None] | None = None,
        **columns: Any,
    ) -> list[float | None]:
        """For `reward_funcs`: grades each completion, with the work done in its environment.

        A completion that could not be graded gets the mean reward of its task in this batch, and
        so no advantage. None would not be safe: TRL adds it to other functions' rewards as 0.
        """
        tasks = self._task_of(columns)
        texts = [_final_text(completion) for completion in completions]
        step = trainer_state.global_step if trainer_state else 0
        rollouts = []
        for index, (task, text) in enumerate(zip(tasks, texts, strict=True)):
            environment = environments[index] if environments else None
            if isinstance(environment, DsecEnvironment):
                rollouts.append(environment._current_rollout())
            else:
                key = _key_of_completion(step, index, task, text)
                rollouts.append(TrainingRollout(self._trainer, task, key, f"{step}/{task}"))
        rewards = self._submit(_grade_all(rollouts, texts)).result()
        if log_metric:
            log_metric("dsec/unscored", rewards.count(None) / len(rewards))
        means = _mean_reward_of_each_task(list(zip(tasks, rewards)))
        return [means.get(task) if each is None else each for task, each in zip(tasks, rewards)]

    def _task_of(self, columns: Mapping[str, Any]) -> Any:
        if self._task_column not in columns:
            raise InvalidError(
                f"the data set has no column '{self._task_column}' with the ids of the job's tasks",
                "use DsecJob.dataset(), or name the column with task_column=",
            )
        return columns[self._task_column]

    def _submit(self, work: Coroutine[Any, Any, T]) -> "Future[T]":
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    async def _cancel_requests_and_disconnect(self) -> None:
        requests = asyncio.all_tasks() - {asyncio.current_task()}
        for request in requests:
            request.cancel()
        await asyncio.gather(*requests, return_exceptions=True)
        await self._trainer.close()


class DsecEnvironment:
    """One rollout at a time. TRL offers the model every public method but `reset` as a tool."""

    def __init__(self, job: DsecJob) -> None:
        self._job = job
        self._rollout: TrainingRollout | None = None

    def reset(self, /, **row: Any) -> None:
        """Begins a rollout of the row's task. Its sandbox starts with the first tool call."""
        if self._rollout:
            self._job._submit(self._rollout.abandon()).result()
        self._rollout = TrainingRollout(self._job._trainer, self._job._task_of(row))

    def _current_rollout(self) -> TrainingRollout:
        if self._rollout is None:
            raise InvalidError("the environment has no rollout", "call reset() first")
        return self._rollout

    async def _call_tool(self, name: str, arguments: dict[str, Any]) -> str:
        call = self._current_rollout().call_tool(name, arguments)
        return await asyncio.wrap_future(self._job._submit(call))


def _environment_class_with(tools: list[dict[str, Any]]) -> type[DsecEnvironment]:
    methods = {}
    for function in (tool["function"] for tool in tools):
        name = function["name"]
        if name in ("reset", "get_reward") or name.startswith("_"):
            raise InvalidError(f"TRL cannot offer a tool named '{name}'", "rename the tool")
        methods[name] = tool_method(function, DsecEnvironment._call_tool)
    return type("DsecEnvironment", (DsecEnvironment,), methods)


def _final_text(completion: Completion) -> str:
    if isinstance(completion, str):
        return completion
    replies = [message for message in completion if message["role"] == "assistant"]
    return str(replies[-1].get("content") or "") if replies else ""


def _key_of_completion(step: int, index: int, task: object, text: str) -> str:
    """A restarted trainer that samples the same completion again finds its recorded reward."""
    digest = hashlib.sha256(ascii((task, text)).encode()).hexdigest()
    return f"trl/{step}/{os.environ.get('RANK', '0')}/{index}/{digest[:32]}"


async def _grade_all(rollouts: list[TrainingRollout], texts: list[str]) -> list[float | None]:
    async def grade(rollout: TrainingRollout, text: str) -> float | None:
        try:
            return await rollout.finish(text)
        except UnscoredError as failure:
            logging.getLogger("dsec").warning("dsec: %s", failure)
            return None

    return await asyncio.gather(*map(grade, rollouts, texts))


def _mean_reward_of_each_task(rewards: list[tuple[str, float | None]]) -> dict[str, float]:
    if int(os.environ.get("WORLD_SIZE", "1")) > 1:  # TRL spreads a group over its processes.
        from accelerate.utils import gather_object

        rewards = gather_object(rewards)
    graded = defaultdict(list)
    for task, reward in rewards:
        if reward is not None:
            graded[task].append(reward)
    return {task: statistics.mean(values) for task, values in graded.items()}
