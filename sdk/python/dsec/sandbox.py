"""One sandbox: its commands, files, state, network and screen."""

import io
import secrets
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from . import _files
from ._caller import Caller, checked_id
from ._codec import as_bytes, decode, decode_all
from ._requests import Command, command_body, network_body, strings
from ._settings import PathLike
from ._transport import Transport
from .process import AsyncProcess
from .records import (
    Change,
    EntrypointStarted,
    ExecResult,
    FileInfo,
    GiB,
    Incident,
    MiB,
    Packed,
    Paused,
    PortAddress,
    RelayedCall,
    SandboxInfo,
    Screenshot,
    Snapshot,
)

if TYPE_CHECKING:
    from typing_extensions import Self  # Python 3.10 lacks typing.Self.


class AsyncSandbox:
    """A handle. The sandbox lives until `stop`, the end of a `with` block or its idle timeout.

    A call that takes an `operation` can be repeated with it, even by another process, to get its
    first outcome. Paths are relative to the working directory.
    """

    def __init__(self, transport: Transport, info: SandboxInfo) -> None:
        self.id = checked_id(info.id)
        self.info = info
        """As it was when last asked for; see `refresh`."""
        self._caller = Caller(transport, f"sandboxes/{self.id}")

    def __repr__(self) -> str:
        return f"<sandbox {self.id} of {self.info.image}>"

    async def __aenter__(self) -> "Self":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.stop()

    async def exec(
        self,
        command: Command,
        *,
        timeout: float | None = None,
        stdin: bytes | str = b"",
        env: Mapping[str, str] | None = None,
        workdir: str | None = None,
        user: str | None = None,
        session: str | None = None,
        output_limit: int | None = None,
        merge_output: bool = False,
        kill_children: bool = False,
        large_stack: bool = False,
        operation: str | None = None,
    ) -> ExecResult:
        """Runs a script, or a list of arguments. Scripts that name one `session` share a shell."""
        body = command_body(
            command,
            timeout=timeout,
            stdin=stdin,
            env=env,
            workdir=workdir,
            user=user,
            session=session,
            output_limit=output_limit,
            merge_output=merge_output,
            kill_children=kill_children,
            large_stack=large_stack,
        )
        return decode(ExecResult, await self._caller.once("exec", body, operation))

    async def run_shell(self, command: str, timeout: float | None = None) -> ExecResult:
        """Runs a script in the session "shell", so that its folder and variables last."""
        return await self.exec(command, timeout=timeout, session="shell")

    async def start(
        self,
        command: Command,
        *,
        timeout: float | None = None,
        env: Mapping[str, str] | None = None,
        workdir: str | None = None,
        user: str | None = None,
        merge_output: bool = False,
        attach: bool = True,
        terminal: tuple[int, int] | None = None,
        operation: str | None = None,
    ) -> AsyncProcess:
        """Leaves a command running, on a `terminal` of so many rows and columns if one is given.

        With `attach`, its input stays open and it waits for its output to be received. Without,
        as suits a server, it never waits, and only the head and tail of its output are kept.
        """
        body = {
            "command": command_body(
                command,
                timeout=timeout,
                env=env,
                workdir=workdir,
                user=user,
                merge_output=merge_output,
            ),
            "attach": attach,
            "terminal": terminal and {"rows": terminal[0], "columns": terminal[1]},
        }
        return self.process((await self._caller.once("start", body, operation))["process"])

    async def start_entrypoint(
        self,
        *,
        entrypoint: Sequence[str] | None = None,
        command: Sequence[str] | None = None,
        keep_alive: bool = False,
        user: str | None = None,
        restart: Literal["never", "on_failure", "always"] = "never",
        await_idle: bool = True,
    ) -> EntrypointStarted:
        """Starts the image's entry point and command in the background, as Docker would.

        With `keep_alive`, the default command only sleeps. With `await_idle`, the call returns
        once the sandbox's processes have become idle, so that its servers are listening.
        """
        body = {
            "entrypoint": entrypoint,
            "command": command,
            "keep_alive": keep_alive,
            "user": user,
            "restart": restart,
            "await_idle": await_idle,
        }
        return decode(EntrypointStarted, await self._caller.once("entrypoint", body))

    def process(self, number: int) -> AsyncProcess:
        """A process that was started earlier, perhaps by another client."""
        return AsyncProcess(self._caller, number)

    async def running(self) -> list[str]:
        """The names of its processes, idle shells aside."""
        return list((await self._caller.ask("GET", "processes"))["names"])

    def acknowledge(self, operation: str) -> None:
        """Tells the node, with the next request, that this outcome is no longer needed."""
        self._caller.acknowledge(operation)

    async def write_file(
        self, path: str, data: bytes | str, *, mode: int | None = None, user: str | None = None
    ) -> None:
        """Missing folders are made."""
        await _files.put(self._caller, path, io.BytesIO(as_bytes(data)), mode, user)

    async def make_folder(self, path: str, *, mode: int | None = None) -> None:
        """Missing parents are made too. A folder that exists gets the `mode`."""
        await self._caller.once("put", {"path": path, "kind": "folder", "mode": mode})

    async def read_file(self, path: str, *, limit: int = 100 * MiB) -> bytes:
        return b"".join([piece async for piece in _files.pieces(self._caller, path, limit)])

    async def stat(self, path: str) -> FileInfo:
        """Describes a link without following it, and lists a folder."""
        return decode(FileInfo, await self._caller.ask("POST", "stat", {"path": path}))

    async def upload(self, source: PathLike, path: str) -> None:
        """Copies a file or a folder of this machine to `path`, with its modes and links."""
        await _files.upload(self._caller, Path(source), path, Path(source).stat())

    async def download(self, path: str, destination: PathLike, *, limit: int = 4 * GiB) -> None:
        """Copies one file to this machine. If that fails, `destination` stays as it was."""
        await _files.download(self._caller, path, Path(destination), limit)

    async def mount(self, owner: str, source: str, target: str, *, read_only: bool = False) -> None:
        """Mounts `source` of the sandbox whose id is `owner` on `target`. Both paths must exist.

        The two sandboxes must be containers in the same private network.
        """
        body = {"from": owner, "source": source, "target": target, "read_only": read_only}
        await self._caller.once("mount", body)

    async def refresh(self) -> SandboxInfo:
        self.info = decode(SandboxInfo, await self._caller.ask("GET", ""))
        return self.info

    async def pause(self) -> Paused:
        """Freezes it. Any request that needs its processes wakes it."""
        return decode(Paused, await self._caller.once("pause"))

    async def resume(self) -> None:
        await self._caller.once("resume")

    async def acquire_gpus(self) -> None:
        """For a sandbox with `defer_gpus`. Raises BusyError if they stay in use."""
        await self._caller.ask("POST", "gpus")

    async def renew(self) -> None:
        """Restarts the idle timeout, without waking it."""
        await self._caller.ask("POST", "renew")

    async def stop(self) -> None:
        """Does nothing if it is already gone."""
        await self._caller.ask("DELETE", "")

    async def diff(self) -> list[Change]:
        return decode_all(Change, (await self._caller.ask("GET", "diff"))["changes"])

    async def fork(self, count: int = 1, *, operation: str | None = None) -> "list[AsyncSandbox]":
        """Sandboxes with its files and shell state; of a virtual machine, its processes too."""

        def handles(reply: Any) -> list[AsyncSandbox]:
            infos = decode_all(SandboxInfo, reply["sandboxes"])
            return [AsyncSandbox(self._caller.transport, info) for info in infos]

        async def undo(reply: Any) -> None:
            for fork in handles(reply):
                await fork.stop()

        return handles(await self._caller.once("fork", {"count": count}, operation, undo=undo))

    async def pack(self, name: str, *, exclude: Sequence[str] = ()) -> Packed:
        """Makes an image of it, called "name" or "name:version"."""
        body = {"name": name, "exclude": strings(exclude)}
        return decode(Packed, await self._caller.once("pack", body))

    async def pack_diff(self, name: str | None = None, *, exclude: Sequence[str] = ()) -> Packed:
        """As `pack`, under the DSec paper's name. Without a `name`, it makes one up."""
        return await self.pack(name or f"packed:{secrets.token_hex(6)}", exclude=exclude)

    async def snapshot(
        self, holder: str, *, kind: Literal["changes", "checkpoint", "baseline"] = "changes"
    ) -> Snapshot | None:
        """Saves its changes until `holder` is released.

        A checkpoint has the shells' state too, and is None while a background process lives.
        """
        reply = await self._caller.once("snapshot", {"kind": kind, "holder": holder})
        return decode(Snapshot, reply["snapshot"]) if reply.get("snapshot") else None

    async def set_network(self, policy: str | Sequence[str]) -> None:
        """As `Runtime.network`. Connections that the new policy forbids are closed."""
        reply = await self._caller.ask("PUT", "network", network_body(policy))
        self.info = decode(SandboxInfo, reply)

    async def port(self, number: int) -> PortAddress:
        """The URL and headers with which any HTTP or WebSocket client reaches that port."""
        token = (await self._caller.ask("GET", "port-token"))["token"]
        transport = self._caller.transport
        url = transport.url_of(f"sandboxes/{self.id}/ports/{number:d}/")
        return PortAddress(str(url), {"dsec-port-token": token}, transport.socket_address())

    async def incidents(self) -> list[Incident]:
        """All so far, even once it has crashed."""
        return decode_all(Incident, (await self._caller.ask("GET", "incidents"))["incidents"])

    async def next_call(self, *, after: int = 0, wait: float = 20) -> RelayedCall | None:
        """With `relay`: the first unanswered call above `after`, or None if none comes in time."""
        reply = await self._caller.ask("POST", "next-call", {"after": after, "wait": wait})
        return decode(RelayedCall, reply["call"]) if reply.get("call") else None

    async def answer(
        self,
        call: int,
        data: bytes | str,
        *,
        status: int | None = 200,
        content_type: str = "application/json",
        last: bool = True,
    ) -> None:
        """Answers a relayed call. Give later pieces `status=None`, or they break the answer off."""
        piece = {
            "call": call,
            "status": status,
            "content_type": content_type,
            "data": as_bytes(data),
            "last": last,
        }
        await self._caller.once("answer", piece)

    async def screenshot(self) -> Screenshot:
        """Only a full VM has a screen, a keyboard and a mouse."""
        return decode(Screenshot, await self._caller.ask("GET", "screen"))

    async def keys(self, *keys: str, text: str = "") -> None:
        """Types `text`, and then presses each key, such as "enter" or "ctrl+alt+f2"."""
        await self._caller.once("keys", {"text": text, "keys": keys})

    async def mouse(
        self,
        x: int | None = None,
        y: int | None = None,
        *,
        action: Literal["move", "click", "double_click", "press", "release"] = "move",
        button: Literal["left", "middle", "right", "wheel_up", "wheel_down"] = "left",
    ) -> None:
        await self._caller.once("mouse", {"x": x, "y": y, "action": action, "button": button})
