"""Imports modules ahead of time, in a way that a program does not notice.

A program must find in `sys.modules` only what it has imported. Otherwise code that forgets an
import, as in `import collections; collections.abc.Sized`, would pass only in a warm Python. So the
cache takes its modules out of `sys.modules`. When the program imports one, the cache puts it back
together with the modules that it imports, unless a real import could give another result.
"""

from __future__ import annotations

import builtins
import sys
from posix import listdir
from sys import getprofile, gettrace

from module_snapshot import ModuleSnapshot

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType, ModuleType
    from typing import Any

# A copy, so that a program's patches of built-in functions do not apply to this module.
globals()["__builtins__"] = dict(vars(builtins))


def _module_being_imported() -> str:
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return str(frame.f_globals.get("__name__")) if frame else ""


def has_file_for(folder: str, names: set[str]) -> bool:
    try:
        files = listdir(folder or ".")
    except FileNotFoundError:
        return False
    return not names.isdisjoint([file.partition(".")[0] for file in files])


class ModuleCache:
    def __init__(self, library: str) -> None:
        """`library` is a zip file, which a program has to put on `sys.path` itself."""
        self._library = library
        self._startup_modules = set(sys.modules)
        self._startup_path = list(sys.path)
        self._startup_finders = list(sys.meta_path)
        self._imports_of: dict[str, set[str]] = {}
        # For each hidden module: itself, and all that importing it adds to `sys.modules`.
        self._needs_of: dict[str, dict[str, ModuleType]] = {}
        # For each hidden module: all modules that it can use, including those of Python's startup.
        self._uses_of: dict[str, set[str]] = {}
        self._snapshots: dict[str, ModuleSnapshot] = {}
        self._library_packages: set[str] = set()
        # Submodules that were removed from their package.
        self._unbound: set[str] = set()
        self._restored: set[str] = set()

    @property
    def names(self) -> set[str]:
        return set(self._needs_of)

    def load(self, names: list[str]) -> None:
        real_import = builtins.__import__
        explained = set(sys.modules)

        def recording_import(
            name: str,
            globals: Any = None,
            locals: Any = None,
            fromlist: Any = (),
            level: int = 0,
        ) -> ModuleType:
            before = set(sys.modules)
            module = real_import(name, globals, locals, fromlist, level)
            target = module.__name__ if level else name
            imported = {target, *(f"{target}.{item}" for item in fromlist or ())}
            self._imports_of.setdefault(_module_being_imported(), set()).update(
                imported
            )
            explained.update(imported)
            # A module can also add entries by other means, as `typing` does with `typing.io`.
            others = set(sys.modules) - before - explained
            self._imports_of.setdefault(target, set()).update(others)
            explained.update(others)
            return module

        builtins.__import__ = recording_import
        try:
            for name in names:
                builtins.__import__(name)
        finally:
            builtins.__import__ = real_import

    def load_library(self) -> None:
        """Imports the modules that the library's file "preload" lists."""
        import zipimport

        names = (
            zipimport.zipimporter(self._library).get_data("preload").decode().split()
        )
        self._library_packages = {name.partition(".")[0] for name in names}
        sys.path.insert(0, self._library)
        try:
            self.load(names)
        finally:
            sys.path.remove(self._library)
            sys.path_importer_cache.clear()

    def hide(self) -> None:
        hidden = {
            n: m for n, m in sys.modules.items() if n not in self._startup_modules
        }
        for name in hidden:
            needed = self._find_needs(name)
            self._uses_of[name] = {"builtins", *needed}
            self._needs_of[name] = {n: m for n, m in hidden.items() if n in needed}
        for name, module in hidden.items():
            package, _, attribute = name.rpartition(".")
            is_bound = getattr(sys.modules.get(package), attribute, None) is module
            if is_bound and name not in self._needs_of.get(package, ()):
                delattr(sys.modules[package], attribute)
                self._unbound.add(name)
        self._intercept_imports()
        self._snapshots = {name: ModuleSnapshot(name) for name in sys.modules}
        for name in hidden:
            del sys.modules[name]

    def prepare_for_teardown(self) -> None:
        """Releases the modules and their attributes, so that Python frees them in its usual order."""
        self._uses_of.clear()
        self._snapshots.clear()

    def _find_needs(self, name: str) -> set[str]:
        needed, unvisited = set(), [name]
        while unvisited:
            name = unvisited.pop()
            if name in sys.modules and name not in needed:
                needed.add(name)
                unvisited += [name.rpartition(".")[0], *self._imports_of.get(name, ())]
        return needed

    def _intercept_imports(self) -> None:
        """Python calls this function for each module that is not loaded yet.

        A finder on `sys.meta_path` would also answer `find_spec` and `reload`, and be slower.
        """
        importlib: Any = sys.modules["_frozen_importlib"]
        real = importlib._find_and_load

        def _find_and_load(name: str, import_: Any) -> Any:
            return sys.modules[name] if self._restore(name) else real(name, import_)

        # Tracebacks and warnings skip the frames of that file.
        code = _find_and_load.__code__
        _find_and_load.__code__ = code.replace(co_filename=real.__code__.co_filename)
        importlib._find_and_load = _find_and_load

    def _restore(self, name: str) -> bool:
        if name not in self._uses_of:
            return False
        needs = self._needs_of[name]
        missing = {n: m for n, m in needs.items() if sys.modules.get(n) is not m}
        # The program has replaced one of them, or has removed one in order to import it anew.
        if any(each in sys.modules or each in self._restored for each in missing):
            return False
        try:
            if not self._would_run_alike(self._uses_of[name].difference(missing)):
                return False
            if not self._would_be_found({each.partition(".")[0] for each in missing}):
                return False
        except Exception:  # noqa: BLE001 The real import decides.
            return False
        for each in self._unbound.intersection(missing):
            package, _, attribute = each.rpartition(".")
            setattr(
                needs.get(package) or sys.modules[package], attribute, missing[each]
            )
        sys.modules.update(missing)
        self._restored.update(missing)
        return True

    def _would_run_alike(self, used: set[str]) -> bool:
        """False if the program traces what runs, or has patched one of the `used` modules.

        For example, a real `import random` would pick up a patched `os.urandom`.
        """
        if gettrace() or getprofile():
            return False
        return all(self._snapshots[name].is_unchanged() for name in used)

    def _would_be_found(self, packages: set[str]) -> bool:
        """Whether a real import would find the same files as the cache did."""
        folders = self._startup_path
        if not packages.isdisjoint(self._library_packages):
            folders = [*folders, self._library]
        if not set(folders).issubset(sys.path):
            return False
        for folder in sys.path:
            is_added = folder not in folders and folder != self._library
            if is_added and has_file_for(folder, packages):
                return False
        added = [each for each in sys.meta_path if each not in self._startup_finders]
        return not any(
            each.find_spec(name, None) for each in added for name in packages
        )
