"""Finds what the module `site` has read and run while Python started.

A warm Python runs that code once, on the image without a task's files, and its forks inherit the
outcome. That is the same as running it for each command only if the code depends on nothing else.
"""

from __future__ import annotations

import os
import sys

# These .pth files only install import hooks, which look for a module when it is imported.
IMPORT_HOOK_FILES = ("distutils-precedence.pth", "_virtualenv.pth")
EDITABLE_INSTALL_PREFIX = "__editable__."
NAMESPACE_PACKAGE_SUFFIX = "-nspkg.pth"
# Debian's sitecustomize uses only these names. It does nothing unless apport is installed.
APPORT_MODULE = "apport_python_hook"
DEBIAN_SITECUSTOMIZE_NAMES = {APPORT_MODULE, "ImportError", "install"}


def _site_packages_folders() -> list[str]:
    site = sys.modules.get("site")
    return [*site.getsitepackages(), *filter(None, [site.USER_SITE])] if site else []


def _pth_lines() -> list[tuple[str, str]]:
    """Every line of a .pth file that is not blank or a comment, as (path, line) pairs."""
    found = []
    for folder in filter(os.path.isdir, _site_packages_folders()):
        files = (os.path.join(folder, name) for name in os.listdir(folder))
        for file in (f for f in files if f.endswith(".pth") and os.path.isfile(f)):
            with open(file, "rb") as stream:
                text = os.fsdecode(stream.read()).lstrip("\ufeff")
            lines = map(str.rstrip, text.splitlines())
            found += [(file, line) for line in lines if line and line[0] != "#"]
    return found


def _is_code(line: str) -> bool:
    return line.startswith(("import ", "import\t"))


def find_site_folders() -> list[str]:
    """The folders that `site` puts on `sys.path` if they exist, as for an editable install."""
    named = (
        os.path.join(os.path.dirname(file), line)
        for file, line in _pth_lines()
        if not _is_code(line)
    )
    return [*_site_packages_folders(), *named]


def _only_installs_import_hook(pth_name: str) -> bool:
    return (
        pth_name in IMPORT_HOOK_FILES
        or pth_name.startswith(EDITABLE_INSTALL_PREFIX)
        or pth_name.endswith(NAMESPACE_PACKAGE_SUFFIX)
    )


def _is_absent_or_does_nothing(module: str) -> bool:
    # A module that failed is not in sys.modules, and prints its error at every start.
    spec = sys.modules["_frozen_importlib"]._find_spec(module, None)
    if spec is None:
        return True
    try:
        names = spec.loader.get_code(module).co_names
    except Exception:  # noqa: BLE001 Its code cannot be read, so it may do anything.
        return False
    return (
        module in sys.modules
        and APPORT_MODULE not in sys.modules
        and DEBIAN_SITECUSTOMIZE_NAMES.issuperset(names)
    )


def has_run_unknown_code() -> bool:
    """Whether the image has startup code that might read a task's files, print or read the time."""
    with_code = (file for file, line in _pth_lines() if _is_code(line))
    return not (
        all(_only_installs_import_hook(os.path.basename(file)) for file in with_code)
        and all(map(_is_absent_or_does_nothing, ("sitecustomize", "usercustomize")))
    )
