"""A job of this machine's home, read through the dsec program."""

import json
from collections.abc import AsyncIterator, Container
from dataclasses import dataclass
from functools import partial
from typing import Any

from . import _program
from ._caller import checked_id
from ._codec import decode
from ._runner import Runner
from ._settings import Settings
from ._waiting import Waiting
from .errors import UnfinishedError
from .records import RolloutResult, Summary, TrainingRow

_POLL_INTERVAL = 0.2


@dataclass(frozen=True)
class _ResultPage:
    """What `dsec results --after` prints."""

    results: list[RolloutResult]
    cursor: int
    more: bool
    state: str


class AsyncJob:
    def __init__(
        self, settings: Settings, waiting: Waiting, id: str, url: str | None, runner: Runner | None
    ) -> None:
        self.id = id
        self.url = url
        """Where a trainer reaches it, if it was started with `listen` and has not ended."""
        self._settings = settings
        self._waiting = waiting
        self._runner = runner

    async def status(self) -> Summary:
        return decode(Summary, json.loads(await self._run("status", self.id, "--json")))

    async def results(
        self, *, after: int = 0, seen: Container[str] = ()
    ) -> AsyncIterator[RolloutResult]:
        """Each rollout once it has a result, in the order in which the results were recorded.

        It starts behind the result whose `cursor` is `after`, and skips the ids in `seen`. It ends
        with the job, and raises UnfinishedError if that is interrupted or cancelled.
        """
        errors: set[str] = set()  # A rollout that was retried in vain has its error logged twice.
        while True:
            page = await self._waiting.offload(partial(self._read_page, after))
            for result in page.results:
                if result.status == "error":
                    if result.rollout in errors:
                        continue
                    errors.add(result.rollout)
                if result.rollout not in seen:
                    yield result
            after = page.cursor
            if page.more:
                continue
            if self._has_finished(page.state):
                return
            await self._waiting.sleep(_POLL_INTERVAL)

    async def wait(self) -> Summary:
        """Raises UnfinishedError if the job is interrupted or cancelled. It applies no gate."""
        while not self._has_finished((summary := await self.status()).state):
            await self._waiting.sleep(_POLL_INTERVAL)
        return summary

    async def transcript(self, rollout: str) -> dict[str, Any]:
        """As `dsec show --json` has it: prompt, replies with their token ids, commands, patch."""
        return dict(json.loads(await self._run("show", checked_id(rollout), "--json")))

    async def training_rows(self) -> list[TrainingRow]:
        """The rows of every rollout that has a reward, as in `dsec results --format training`."""
        lines = await self._run("results", self.id, "--format=training")
        return await self._waiting.offload(
            lambda: [decode(TrainingRow, json.loads(line)) for line in lines.splitlines()]
        )

    async def cancel(self) -> None:
        await self._run("cancel", self.id)

    async def _run(self, *arguments: str) -> bytes:
        return await self._waiting.offload(lambda: _program.run(self._settings, *arguments))

    def _read_page(self, after: int) -> _ResultPage:
        page = _program.report(self._settings, "results", self.id, f"--after={after}")
        return decode(_ResultPage, page)

    def _has_finished(self, state: str) -> bool:
        if state in ("running", "finished"):
            return state == "finished"
        message = f"job {self.id} is {state}"
        if self._runner and state == "interrupted":
            message += f": {self._runner.failure().message}"
        raise UnfinishedError(message, f"continue it with: dsec resume {self.id}")
