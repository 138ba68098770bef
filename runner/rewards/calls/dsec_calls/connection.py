"""Requests and replies between the two sides. tests_side.py and solution_side.py extend it.

The sides take turns, as the frames of one call stack would. While a side waits for a reply, it
answers the requests that arrive, which is how callbacks work.

A message has these lists of values (wire.py), in this order:

    body        "request", an operation and its arguments; or "result" or "raise", and a value
    contents    of the body's new containers (shared.py), up to an empty list
    events      what else has happened, such as printed output
    contents    of changed containers, in the same form
    containers  the numbers of those that the sender no longer refers to
    proxies     the same for proxies
"""

# A request may run any code, and its exception goes to the other side.
# ruff: noqa: BLE001

from __future__ import annotations

from _thread import RLock  # type: ignore[attr-defined]

from .objects import ObjectTable
from .proxies import SPECIAL_METHODS
from .value_types import plain_copy
from .wire import HEADER, Decoder, Encoder, LimitError, check_size

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn

    from .channel import Channel

__tracebackhide__ = True


class ConnectionBroken(RuntimeError):
    """No more calls can cross."""


def without_traceback(method_name: str, arguments: Any) -> Any:
    """The traceback that `__exit__` is given cannot cross."""
    return (*arguments[:2], None) if method_name == "__exit__" else arguments


def _call(target: Any, arguments: Any, keywords: Any) -> Any:
    return target(*arguments, **dict(keywords))


def _call_special(target: Any, name: str, arguments: Any) -> Any:
    """Looks the method up on the class, as Python does for an operator."""
    cls = type(target)
    owner = next((base for base in cls.__mro__ if name in vars(base)), None)
    if owner is None and name == "__getitem__" and isinstance(target, type):
        return target[arguments[0]]  # type: ignore[index]
    if owner is None or name not in SPECIAL_METHODS:
        raise TypeError(f"{cls.__name__!r} object has no method {name}")
    method = vars(owner)[name]
    if hasattr(type(method), "__get__"):
        method = method.__get__(target, cls)
    return method(*arguments)


OPERATIONS: dict[str, Callable[..., Any]] = {
    "call": _call,
    "special": _call_special,
    "getattr": getattr,
    "setattr": setattr,
    "delattr": delattr,
    "plain": plain_copy,
    "vars": vars,
    "copy": lambda target: __import__("copy").copy(target),
    "deepcopy": lambda target: __import__("copy").deepcopy(target),
}


class Connection(ObjectTable):
    def __init__(self, channel: Channel, first_number: int) -> None:
        super().__init__(first_number)
        self._channel = channel
        self._broken: str | None = None
        self.lock = RLock()  # Held by the thread whose turn it is.
        # Building a set of proxies makes requests, while other containers are still empty.
        self._decoding = 0

    # What proxies call.

    def get_attribute(self, proxy: Any, name: str) -> Any:
        return self.request("getattr", proxy, name)

    def call(self, proxy: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
        return self.request("call", proxy, arguments, tuple(keywords.items()))

    def call_special(self, proxy: Any, name: str, arguments: Any) -> Any:
        return self.request("special", proxy, name, without_traceback(name, arguments))

    def refuse_subclass(self, name: str, base: type) -> NoReturn:
        raise TypeError(
            f"{name} cannot inherit from {base.__name__}, a class of the tests"
        )

    # What each side supplies.

    def perform(self, operation: str, arguments: list[Any]) -> Any:
        return OPERATIONS[operation](*arguments)

    def describe_raise(self, error: BaseException) -> list[Any]:
        return [error]

    def raise_received(self, error: BaseException, *details: Any) -> NoReturn:
        raise error

    def collect_events(self) -> list[Any]:
        raise NotImplementedError

    def apply_events(self, events: list[Any]) -> None:
        raise NotImplementedError

    def on_broken(self, cause: BaseException) -> str:
        """Returns the message for this and all later requests."""
        raise NotImplementedError

    # The protocol.

    def request(self, operation: str, *arguments: Any) -> Any:
        with self.lock:
            self.send(["request", operation, *arguments])
            message = self.receive()
            while message[0] == "request":
                self.send(self.answer(message))
                message = self.receive()
        if message[0] == "result":
            return message[1]
        self.raise_received(*message[1:])

    def answer(self, message: list[Any]) -> list[Any]:
        """Empties `message`, so that the arguments count as unused afterwards."""
        try:
            return ["result", self.perform(message[1], message[2:])]
        except BaseException as error:
            return ["raise", *self.describe_raise(error)]
        finally:
            message.clear()

    def send(self, body: list[Any]) -> None:
        """Empties `body`, so that a result counts as unused if nothing else refers to it."""
        if self._broken is not None:
            raise ConnectionBroken(self._broken)
        try:
            changed = [] if self._decoding else self.shared.changed()
            encoder = Encoder(self.to_record)
            self.write_body(encoder, body)
            body.clear()
            encoder.write_list(self.collect_events())
            self.shared.write_contents(encoder, changed)
            encoder.write_list([] if self._decoding else self.shared.remove_unused())
            encoder.write_list([] if self._decoding else self.take_unused_proxies())
            self._channel.send(encoder.finish())
        except BaseException as cause:
            self._break(cause)

    def write_body(self, encoder: Encoder, body: list[Any]) -> None:
        encoder.write_list(body)
        self.shared.write_contents(encoder, [])

    def read_message(self) -> bytes:
        _, size = HEADER.unpack(self._channel.receive_exactly(HEADER.size))
        check_size(size)
        return self._channel.receive_exactly(size)

    def receive(self) -> list[Any]:
        self._decoding += 1
        try:
            decoder = Decoder(self.read_message(), self.from_record)
            body = decoder.read_list()
            if len(body) < 2 or body[0] not in ("request", "result", "raise"):
                raise ValueError("a message is of an unknown kind")
            filled = self.shared.read_contents(decoder)
            events = decoder.read_list()
            filled += self.shared.read_contents(decoder)
            for number in decoder.read_list():
                self.shared.remove(number)
            self.shared.mark_unchanged(filled)
            for number in decoder.read_list():
                self.exported.pop(number, None)
        except BaseException as cause:
            self._break(cause)
        finally:
            self._decoding -= 1
        self.apply_events(events)
        return body

    def _break(self, cause: BaseException) -> NoReturn:
        """A message that was sent or read in part leaves the two sides out of step for good."""
        if self._broken is None:
            self._broken = self.on_broken(cause)
            self._channel.close()
        raise ConnectionBroken(self._broken) from None


def describe_failure(cause: BaseException) -> str:
    if isinstance(cause, LimitError):
        return str(cause)
    return f"a message could not be exchanged ({type(cause).__name__})"
