"""The blocking clients. Each method is its asynchronous namesake, run on the caller's thread."""

import functools
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, TypeVar

from ._settings import PathLike
from ._waiting import ThreadWaiting, complete
from .client import AsyncClient
from .job import AsyncJob
from .process import AsyncProcess
from .records import Outcome, SandboxInfo, Step
from .sandbox import AsyncSandbox
from .trainer import AsyncRollout, AsyncTrainer

if TYPE_CHECKING:
    from typing_extensions import Self  # Python 3.10 lacks typing.Self.

A = TypeVar("A")
R = TypeVar("R")
W = TypeVar("W")
P = ParamSpec("P")


class _Facade(Generic[A]):
    def __init__(self, inner: A) -> None:
        self._inner = inner


def _wrapping(
    method: Callable[Concatenate[A, P], Awaitable[R]], wrap: Callable[[R], W]
) -> Callable[Concatenate[Any, P], W]:
    @functools.wraps(method)
    def call(self: _Facade[A], /, *args: P.args, **kwargs: P.kwargs) -> W:
        return wrap(complete(method(self._inner, *args, **kwargs)))

    return call


def _blocking(
    method: Callable[Concatenate[A, P], Awaitable[R]],
) -> Callable[Concatenate[Any, P], R]:
    return _wrapping(method, lambda result: result)


def _iterating(
    method: Callable[Concatenate[A, P], AsyncIterator[R]],
) -> Callable[Concatenate[Any, P], Iterator[R]]:
    @functools.wraps(method)
    def call(self: _Facade[A], /, *args: P.args, **kwargs: P.kwargs) -> Iterator[R]:
        items = method(self._inner, *args, **kwargs)
        while True:
            try:
                yield complete(anext(items))
            except StopAsyncIteration:
                return

    return call


class Process(_Facade[AsyncProcess]):
    """A command that runs on after the request that started it."""

    @property
    def number(self) -> int:
        return self._inner.number

    receive = _blocking(AsyncProcess.receive)
    stream = _iterating(AsyncProcess.stream)
    wait = _blocking(AsyncProcess.wait)
    send = _blocking(AsyncProcess.send)
    close_stdin = _blocking(AsyncProcess.close_stdin)
    signal = _blocking(AsyncProcess.signal)
    resize = _blocking(AsyncProcess.resize)


def _sandboxes(inner: list[AsyncSandbox]) -> "list[Sandbox]":
    return [Sandbox(each) for each in inner]


class Sandbox(_Facade[AsyncSandbox]):
    """As `AsyncSandbox`. A `with` block stops it."""

    def __repr__(self) -> str:
        return repr(self._inner)

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def id(self) -> str:
        return self._inner.id

    @property
    def info(self) -> SandboxInfo:
        return self._inner.info

    def process(self, number: int) -> Process:
        return Process(self._inner.process(number))

    def acknowledge(self, operation: str) -> None:
        self._inner.acknowledge(operation)

    exec = _blocking(AsyncSandbox.exec)
    run_shell = _blocking(AsyncSandbox.run_shell)
    start = _wrapping(AsyncSandbox.start, Process)
    start_entrypoint = _blocking(AsyncSandbox.start_entrypoint)
    running = _blocking(AsyncSandbox.running)
    write_file = _blocking(AsyncSandbox.write_file)
    make_folder = _blocking(AsyncSandbox.make_folder)
    read_file = _blocking(AsyncSandbox.read_file)
    stat = _blocking(AsyncSandbox.stat)
    upload = _blocking(AsyncSandbox.upload)
    download = _blocking(AsyncSandbox.download)
    mount = _blocking(AsyncSandbox.mount)
    refresh = _blocking(AsyncSandbox.refresh)
    pause = _blocking(AsyncSandbox.pause)
    resume = _blocking(AsyncSandbox.resume)
    acquire_gpus = _blocking(AsyncSandbox.acquire_gpus)
    renew = _blocking(AsyncSandbox.renew)
    stop = _blocking(AsyncSandbox.stop)
    diff = _blocking(AsyncSandbox.diff)
    fork = _wrapping(AsyncSandbox.fork, _sandboxes)
    pack = _blocking(AsyncSandbox.pack)
    pack_diff = _blocking(AsyncSandbox.pack_diff)
    snapshot = _blocking(AsyncSandbox.snapshot)
    set_network = _blocking(AsyncSandbox.set_network)
    port = _blocking(AsyncSandbox.port)
    incidents = _blocking(AsyncSandbox.incidents)
    next_call = _blocking(AsyncSandbox.next_call)
    answer = _blocking(AsyncSandbox.answer)
    screenshot = _blocking(AsyncSandbox.screenshot)
    keys = _blocking(AsyncSandbox.keys)
    mouse = _blocking(AsyncSandbox.mouse)


class Job(_Facade[AsyncJob]):
    """A job of this machine's home."""

    @property
    def id(self) -> str:
        return self._inner.id

    @property
    def url(self) -> str | None:
        return self._inner.url

    status = _blocking(AsyncJob.status)
    results = _iterating(AsyncJob.results)
    wait = _blocking(AsyncJob.wait)
    transcript = _blocking(AsyncJob.transcript)
    training_rows = _blocking(AsyncJob.training_rows)
    cancel = _blocking(AsyncJob.cancel)


class _ThreadClient(AsyncClient):
    _waiting = ThreadWaiting()


class Client(_Facade[AsyncClient]):
    """As `AsyncClient`. Threads may share it."""

    def __init__(
        self,
        url: str | None = None,
        *,
        token: str | None = None,
        ca: PathLike | None = None,
        home: PathLike | None = None,
        program: PathLike = "dsec",
        patience: float = 60,
    ) -> None:
        super().__init__(
            _ThreadClient(url, token=token, ca=ca, home=home, program=program, patience=patience)
        )

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def job(self, id: str) -> Job:
        return Job(self._inner.job(id))

    open = _blocking(AsyncClient.open)
    close = _blocking(AsyncClient.close)
    node = _blocking(AsyncClient.node)
    create = _wrapping(AsyncClient.create, Sandbox)
    attach = _wrapping(AsyncClient.attach, Sandbox)
    sandboxes = _wrapping(AsyncClient.sandboxes, _sandboxes)
    call = _blocking(AsyncClient.call)
    review = _blocking(AsyncClient.review)
    release = _blocking(AsyncClient.release)
    build = _blocking(AsyncClient.build)
    start_job = _wrapping(AsyncClient.start_job, Job)


def _rollouts(inner: list[AsyncRollout]) -> "list[Rollout]":
    return [Rollout(each) for each in inner]


class Rollout(_Facade[AsyncRollout]):
    """As `AsyncRollout`."""

    @property
    def id(self) -> str:
        return self._inner.id

    @property
    def task(self) -> str:
        return self._inner.task

    @property
    def tools(self) -> list[dict[str, Any]]:
        return self._inner.tools

    @property
    def prompt(self) -> str:
        return self._inner.prompt

    @property
    def steps(self) -> list[Step]:
        return self._inner.steps

    @property
    def outcome(self) -> Outcome:
        return self._inner.outcome

    step = _blocking(AsyncRollout.step)
    fork = _wrapping(AsyncRollout.fork, _rollouts)
    finish = _blocking(AsyncRollout.finish)
    abort = _blocking(AsyncRollout.abort)
    renew = _blocking(AsyncRollout.renew)
    refresh = _blocking(AsyncRollout.refresh)
    training_rows = _blocking(AsyncRollout.training_rows)


class _ThreadTrainer(AsyncTrainer):
    _waiting = ThreadWaiting()


class Trainer(_Facade[AsyncTrainer]):
    """As `AsyncTrainer`. Threads may share it."""

    def __init__(
        self,
        url: str | None,
        *,
        token: str | None = None,
        ca: PathLike | None = None,
        patience: float = 600,
        wait_while_paused: bool = True,
    ) -> None:
        super().__init__(
            _ThreadTrainer(
                url, token=token, ca=ca, patience=patience, wait_while_paused=wait_while_paused
            )
        )

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    close = _blocking(AsyncTrainer.close)
    job = _blocking(AsyncTrainer.job)
    tasks = _blocking(AsyncTrainer.tasks)
    prompts = _blocking(AsyncTrainer.prompts)
    add_tasks = _blocking(AsyncTrainer.add_tasks)
    start_rollout = _wrapping(AsyncTrainer.start_rollout, Rollout)
    rollout = _wrapping(AsyncTrainer.rollout, Rollout)
    rollouts = _blocking(AsyncTrainer.rollouts)
    pause_job = _blocking(AsyncTrainer.pause_job)
    resume_job = _blocking(AsyncTrainer.resume_job)
    close_job = _blocking(AsyncTrainer.close_job)
