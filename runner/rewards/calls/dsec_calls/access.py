"""What the solution may do with the objects that tests give it. tests_side.py enforces it.

From almost any Python object, a chain of attributes leads to the tests' globals or to `open`. So
the solution gets only objects whose class the tests define, or that is known to be harmless, and
only their ordinary attributes.
"""

from __future__ import annotations

import os
import sys
from types import BuiltinFunctionType, FunctionType, ModuleType

from .objects import find_loaded
from .proxies import is_special

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + "/"
_MOCK_MODULES = ("unittest.mock", "mock.mock")
_HARMLESS_MODULES = frozenset(
    (
        *("builtins", "abc", "typing", "enum", "numbers", "collections.abc"),
        *("collections", "_collections", "itertools", "functools", "operator"),
        *("io", "_io", "_csv", "csv", "re", "random", "_random", "contextlib"),
        *(
            "queue",
            "_queue",
            "threading",
            "_thread",
            "datetime",
            "decimal",
            "fractions",
        ),
        *_MOCK_MODULES,
    )
)
_HARMLESS_CLASSES = (("argparse", "Namespace"), ("argparse", "_AttributeHolder"))
_INTERNALS = ("frame", "code", "traceback", "cell", "module", "super")
_FRAMEWORKS = ("unittest", "pytest", "_pytest", "nose", "doctest", "bdb")
_NAMES = ("__name__", "__qualname__", "__doc__")


def is_tests_file(path: str) -> bool:
    is_library = (
        path.startswith((_STANDARD_LIBRARY, "/dev/shm/dsec-")) or "-packages/" in path
    )
    return path.endswith(".py") and not is_library and "dsec_calls/" not in path


def is_library_module(name: str) -> bool:
    if name == "__main__" or name not in sys.modules:
        return False
    return not is_tests_file(find_loaded(name, "__file__") or "")


def is_tests_class(cls: type) -> bool:
    is_written_in_python = "__dict__" in vars(cls) or "__slots__" in vars(cls)
    if cls.__module__ not in sys.modules:
        return is_written_in_python
    return not is_library_module(cls.__module__)


def is_harmless_class(cls: type) -> bool:
    for base in cls.__mro__:
        name = (base.__module__, base.__name__)
        if base.__module__ == "builtins" and base.__name__ in _INTERNALS:
            return False
        is_known = base.__module__ in _HARMLESS_MODULES or name in _HARMLESS_CLASSES
        if not is_known and not is_tests_class(base):
            return False
    return True


def library_name_of(value: Any) -> list[str] | None:
    """The module and name of a library's module, class or function. The solution uses its own."""
    if issubclass(type(value), ModuleType):
        return [value.__name__, ""] if is_library_module(value.__name__) else None
    if not issubclass(type(value), (type, FunctionType, BuiltinFunctionType)):
        return None
    module = str(value.__module__)
    is_named = find_loaded(module, value.__name__) is value
    return [module, value.__name__] if is_named and is_library_module(module) else None


def may_be_raised(cls: type) -> bool:
    """Whether the solution may raise this class of the tests' side. Some would skip a test."""
    is_ordinary = issubclass(cls, Exception) or (
        issubclass(cls, BaseException) and cls.__module__ == "builtins"
    )
    packages = (str(base.__module__).partition(".")[0] for base in cls.__mro__)
    return is_ordinary and not any(package in _FRAMEWORKS for package in packages)


def _is_mock(target: Any) -> bool:
    return any(base.__name__ == "NonCallableMock" for base in type(target).__mro__)


def _may_read(target: Any, name: str) -> bool:
    if name in _NAMES or type(target) is FunctionType:
        return name in _NAMES
    cls = target if issubclass(type(target), type) else type(target)
    if _is_mock(target):
        # These hold or check the record of calls.
        is_mock_api = hasattr(cls, name) or name.startswith(("assert", "method_calls"))
        return not is_mock_api and not name.startswith("_")
    if name in ("format", "format_map") and hasattr(cls, "casefold"):
        return False  # A format string can read any attribute of its arguments.
    return not is_special(name) if is_tests_class(cls) else not name.startswith("_")


def _may_write(target: Any, name: str) -> bool:
    cls = type(target)
    is_data = not callable(getattr(cls, name, None)) and name not in _NAMES
    is_own = _is_mock(target) or (is_tests_class(cls) and not issubclass(cls, type))
    return is_own and is_data and _may_read(target, name)


def readable_attributes(target: Any) -> dict[str, Any]:
    """What the solution gets from `vars`."""
    return {
        name: value for name, value in vars(target).items() if _may_read(target, name)
    }


def check_request(operation: str, target: Any, arguments: list[Any]) -> None:
    """Raises unless the solution may make this request about an object that it was given."""
    if operation in ("getattr", "setattr", "delattr"):
        name = arguments[0]
        is_allowed = _may_read if operation == "getattr" else _may_write
        if type(name) is not str or not is_allowed(target, name):
            raise AttributeError(
                f"the solution cannot {operation} {name!r} on this object"
            )
    elif operation not in ("call", "special", "plain", "copy", "deepcopy"):
        raise AttributeError(
            f"the solution cannot use {operation} on the tests' objects"
        )
