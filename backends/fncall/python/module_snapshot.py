"""Tells whether a program has patched a module since the warm Python recorded its attributes."""

from __future__ import annotations

import ctypes
import sys
from _operator import is_

# A copy, so that a program's patches of built-in functions do not apply to this module.
globals()["__builtins__"] = dict(vars(sys.modules["builtins"]))

# No cached module reads these while it is imported. A stream must also be freed, and so flushed, as
# soon as the program drops it.
COMMAND_ATTRIBUTES_OF_SYS = (
    *("argv", "executable", "orig_argv", "stdin", "stdout", "stderr"),
    *("__stdin__", "__stdout__", "__stderr__"),
)


def _version_tag_of(namespace: dict[str, object]) -> ctypes.c_uint64:
    """A counter that grows whenever the dict changes (PEP 509). In memory, it follows the length."""
    offset = object.__basicsize__ + ctypes.sizeof(ctypes.c_ssize_t)
    return ctypes.c_uint64.from_address(id(namespace) + offset)


class ModuleSnapshot:
    def __init__(self, name: str) -> None:
        self._name = name
        self._module = sys.modules[name]
        is_module = isinstance(self._module, type(sys))
        self._namespace = vars(self._module) if is_module else {}
        self._attributes = dict(self._namespace)
        if name == "sys":
            for attribute in COMMAND_ATTRIBUTES_OF_SYS:
                self._attributes.pop(attribute, None)
        # Python 3.14 has no version tag any more.
        self._tag = (
            _version_tag_of(self._namespace) if sys.version_info < (3, 14) else None
        )
        self._version = self._tag.value if self._tag is not None else 0

    def is_unchanged(self) -> bool:
        """New attributes do not count, since importing a submodule adds one."""
        if sys.modules.get(self._name) is not self._module:
            return False
        # The tag is checked first, because reading the attributes changes their reference counts.
        # A fork would then have to copy every memory page that holds an attribute.
        if self._tag is not None and self._tag.value == self._version:
            return True
        current = map(self._namespace.get, self._attributes)
        return all(map(is_, current, self._attributes.values()))
