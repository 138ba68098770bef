"""Turns a tool's JSON Schema into a Python method, from which transformers derives a schema again.

TRL takes an environment's tools only as methods. transformers reads a method's signature, its type
hints and its docstring, which must be in Google's style.
"""

import inspect
import keyword
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Literal

from ..errors import InvalidError

_PYTHON_TYPES: dict[str, Any] = {
    "string": str,
    "integer": int,
    "number": float,
    "boolean": bool,
    "array": list,
    "object": dict,
}


def tool_method(
    function: Mapping[str, Any], call: Callable[[Any, str, dict[str, Any]], Awaitable[str]]
) -> Callable[..., Awaitable[str]]:
    """`function` is a tool in OpenAI's form. The method awaits `call(self, name, arguments)`."""
    name = function["name"]
    properties = function["parameters"].get("properties", {})
    required = function["parameters"].get("required", [])

    # It accepts any arguments, so that dsec checks them and explains a mistake to the model.
    async def method(self: object, /, **arguments: Any) -> str:
        return await call(self, name, arguments)

    parameters = [inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)]
    lines = [_one_line(function.get("description") or name), "", "Args:"]
    for argument, schema in properties.items():
        if not argument.isidentifier() or keyword.iskeyword(argument) or argument == "self":
            raise InvalidError(
                f"TRL cannot offer the tool '{name}', because '{argument}' cannot be the name of "
                "a Python parameter",
                "rename the argument",
            )
        parameters.append(
            inspect.Parameter(
                argument,
                inspect.Parameter.KEYWORD_ONLY,
                default=inspect.Parameter.empty if argument in required else None,
                annotation=_type_hint(schema),
            )
        )
        lines.append(f"    {argument}: {_one_line(schema.get('description') or argument)}")
    method.__name__ = method.__qualname__ = name
    method.__doc__ = "\n".join(lines if properties else lines[:1])
    method.__annotations__ = {each.name: each.annotation for each in parameters[1:]}
    method.__dict__["__signature__"] = inspect.Signature(parameters)
    return method


def _one_line(text: str) -> str:
    """Also lowers the three words at which transformers would end a description."""
    for heading in ("Args:", "Returns:", "Raises:"):
        text = text.replace(heading, heading.lower())
    return " ".join(text.split())


def _type_hint(schema: Mapping[str, Any]) -> Any:
    choices, kind = schema.get("enum"), schema.get("type")
    if choices and all(isinstance(choice, (str, int, float)) for choice in choices):
        literal: Any = Literal
        return literal[tuple(choices)]
    if kind == "array" and isinstance(schema.get("items"), Mapping):
        return _PYTHON_TYPES["array"][_type_hint(schema["items"])]
    return _PYTHON_TYPES.get(kind, Any) if isinstance(kind, str) else Any
