"""The way in: sandboxes, calls, images and jobs."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

from . import _program
from ._caller import Caller, checked_id
from ._codec import as_bytes, decode, decode_all
from ._requests import Command, command_body, runtime_body, strings
from ._runner import Runner
from ._settings import PathLike, Settings, path_setting, text_setting
from ._transport import Transport
from ._waiting import LoopWaiting, Waiting
from .job import AsyncJob
from .records import (
    CallResult,
    ChangedFile,
    Lifetime,
    NetworkMembership,
    NodeInfo,
    Runtime,
    SandboxInfo,
    Snapshot,
)
from .sandbox import AsyncSandbox

if TYPE_CHECKING:
    from typing_extensions import Self  # Python 3.10 lacks typing.Self.


class AsyncClient:
    """A client of a node or a gateway, for one event loop.

    `url`, `token`, `ca` and `home` default to DSEC_URL, DSEC_TOKEN, DSEC_CA and DSEC_HOME. With no
    URL it uses the home's private node, which it starts with `program` whenever none runs. While
    the server is away or full, a request is repeated for `patience` seconds.
    """

    _waiting: ClassVar[Waiting] = LoopWaiting()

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
        self._settings = Settings(
            url=text_setting(url, "DSEC_URL"),
            token=text_setting(token, "DSEC_TOKEN"),
            ca=path_setting(ca, "DSEC_CA"),
            patience=patience,
            given_home=path_setting(home, "DSEC_HOME"),
            program=os.fspath(program),
        )
        self._transport = Transport(self._settings, self._waiting)
        self._caller = Caller(self._transport)
        self._calls = Caller(self._transport)

    async def __aenter__(self) -> "Self":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def open(self) -> None:
        """Reaches the server now. Otherwise the first request does."""
        await self._caller.ask("GET", "ping")

    async def close(self) -> None:
        """Closes the connections. Sandboxes and jobs run on."""
        await self._transport.close()

    async def node(self) -> NodeInfo:
        return decode(NodeInfo, await self._caller.ask("GET", "node"))

    async def create(
        self,
        image: str,
        runtime: Runtime | None = None,
        *,
        labels: Mapping[str, str] | None = None,
        snapshot: Snapshot | None = None,
        decoys: Sequence[str] = (),
        relay: bool = False,
        reserve: Sequence[Runtime] = (),
        group: str | None = None,
        private_network: NetworkMembership | None = None,
        lifetime: Lifetime | None = None,
        public_ports: bool = False,
        defer_gpus: bool = False,
        operation: str | None = None,
        patience: float | None = None,
    ) -> AsyncSandbox:
        """Starts a sandbox of "name", "name:version" or a digest.

        With `reserve`, the sandbox starts a group that has a place for each of those runtimes.
        With `group`, it takes a place in the group of the sandbox that has this id.
        With `public_ports`, requests to its ports need no token.
        With `defer_gpus`, it gets the GPUs of its runtime only from `acquire_gpus`.
        Repeating an `operation` finds its sandbox for as long as that lives.
        """
        body = {
            "image": image,
            "runtime": runtime_body(runtime),
            "labels": labels,
            "from": snapshot,
            "decoys": strings(decoys),
            "relay": relay,
            "reserve": [runtime_body(place) for place in reserve],
            "group": group,
            "private_network": private_network,
            "lifetime": lifetime,
            "public_ports": public_ports,
            "defer_gpus": defer_gpus,
        }
        reply = await self._caller.once(
            "sandboxes",
            body,
            operation,
            patience=patience,
            undo=lambda info: self._handle(info).stop(),
        )
        return self._handle(reply)

    async def attach(self, id: str) -> AsyncSandbox:
        """Raises LostError if there is no such sandbox."""
        return self._handle(await self._caller.ask("GET", f"sandboxes/{checked_id(id)}"))

    async def sandboxes(self, labels: Mapping[str, str] | None = None) -> list[AsyncSandbox]:
        """All of them, or those that have these labels."""
        if labels:
            reply = await self._caller.ask("POST", "find", {"labels": labels})
        else:
            reply = await self._caller.ask("GET", "sandboxes")
        return [self._handle(info) for info in reply["sandboxes"]]

    async def call(
        self,
        image: str,
        command: Command,
        runtime: Runtime | None = None,
        *,
        files: Mapping[str, bytes | str] | None = None,
        fetch: Sequence[str] = (),
        timeout: float | None = None,
        stdin: bytes | str = b"",
        output_limit: int | None = None,
        operation: str | None = None,
    ) -> CallResult:
        """Runs one command in a sandbox of its own, on FnCall if no other backend is named."""
        body = {
            "image": image,
            "runtime": runtime_body(runtime),
            "files": {path: as_bytes(data) for path, data in (files or {}).items()},
            "command": command_body(
                command, timeout=timeout, stdin=stdin, output_limit=output_limit
            ),
            "fetch": strings(fetch),
        }
        return decode(CallResult, await self._calls.once("call", body, operation))

    async def review(
        self, image: str, snapshot: Snapshot, runtime: Runtime | None = None
    ) -> list[ChangedFile]:
        """A snapshot's changes, each with its diff. No sandbox runs."""
        body = {"image": image, "snapshot": snapshot, "runtime": runtime_body(runtime)}
        return decode_all(ChangedFile, (await self._caller.ask("POST", "review", body))["files"])

    async def release(self, holder: str) -> None:
        """Deletes the snapshots that only `holder` kept."""
        await self._caller.ask("POST", "release", {"holder": holder})

    async def build(self, spec: PathLike, overrides: Mapping[str, object] | None = None) -> str:
        """Runs `dsec build`, and returns the image's digest. A gateway is sent the image."""
        return str((await self._build_report(spec, overrides))["digest"])

    async def _build_report(self, spec: PathLike, overrides: Mapping[str, object] | None) -> Any:
        """Builds as `build` does, and returns what `dsec build --json` printed."""
        arguments = ["build", _program.file_argument(spec), *_program.set_options(overrides)]
        built: Any = await self._waiting.offload(
            partial(_program.report, self._settings, *arguments)
        )
        if self._settings.url and (await self.node()).gateway:
            # The name keeps it there. Another build may have taken that by now, so the digest too.
            name = f"{built['name']}:{built['version']}".removesuffix(":")
            send = partial(_program.send_to_gateway, self._settings, built["digest"], name)
            await self._waiting.offload(send)
        return built

    async def start_job(
        self,
        manifest: PathLike,
        overrides: Mapping[str, object] | None = None,
        *,
        key: str | None = None,
        listen: str | None = None,
    ) -> AsyncJob:
        """Starts `dsec run`, which outlives this process, and returns once the job exists.

        Repeating a `key` starts no other job: it finds that one, and resumes it if it was
        interrupted. A job whose agent is `external` needs an address to `listen` at.
        """
        runner = Runner(self._settings, key, listen)
        run = ["run", _program.file_argument(manifest), *_program.set_options(overrides)]
        id, url = await self._waiting.offload(lambda: runner.ensure(run))
        return AsyncJob(self._settings, self._waiting, id, url, runner)

    def job(self, id: str) -> AsyncJob:
        """A job of this home, however it was started."""
        return AsyncJob(self._settings, self._waiting, checked_id(id), None, None)

    def _handle(self, info: Any) -> AsyncSandbox:
        return AsyncSandbox(self._transport, decode(SandboxInfo, info))
