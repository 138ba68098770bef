"""Turns a registry's image, a Dockerfile or a spec into an image of dsec's."""

import asyncio
import contextlib
import hashlib
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..client import AsyncClient
from ..errors import InvalidError
from ._settings import warn_once


@dataclass(frozen=True)
class RegistryImage:
    reference: str

    def __post_init__(self) -> None:
        # A task names the image, and dsec would read these two forms from the host's disk.
        is_on_host = self.reference.startswith(("oci:", "oci-archive:", "docker-archive:"))
        if is_on_host or not re.fullmatch(r"\w[\w.:/@-]*", self.reference):
            raise InvalidError(
                f"{self.reference!r} is not the name of an image in a registry",
                "to use an image from a file, map a name to it in [mirrors] of config.toml",
            )


@dataclass(frozen=True)
class Dockerfile:
    path: Path
    context: Path
    target: str | None = None
    arguments: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class SpecFile:
    path: Path


ImageSource = RegistryImage | Dockerfile | SpecFile


@dataclass(frozen=True)
class BuiltImage:
    digest: str
    workdir: str
    user: str


@contextlib.contextmanager
def spec_of(source: ImageSource) -> Iterator[tuple[Path, dict[str, object]]]:
    """The spec and the overrides that `Client.build` needs to build `source`."""
    if isinstance(source, SpecFile):
        yield source.path, {}
        return
    base = _base_of(source)
    # One source always gets the same name, so a rebuilt image frees the layers of the old one.
    name = "plugin-" + hashlib.sha256(repr(source).encode()).hexdigest()[:16]
    with tempfile.TemporaryDirectory(prefix="dsec-") as folder:
        spec = Path(folder, "image.toml")
        spec.write_text(f'name = "{name}"\n')
        yield spec, {f"base.{key}": value for key, value in base.items()}


def _base_of(source: RegistryImage | Dockerfile) -> dict[str, object]:
    """The keys of a spec's [base]."""
    if isinstance(source, RegistryImage):
        return {"image": source.reference}
    base = {
        "dockerfile": source.path,
        "context": source.context,
        "args": _declared_arguments(source),
    }
    return {**base, "target": source.target} if source.target else {**base}


def _declared_arguments(dockerfile: Dockerfile) -> dict[str, str]:
    try:
        text = dockerfile.path.read_text(errors="replace")
    except OSError as failure:
        raise InvalidError(f"cannot read '{dockerfile.path}': {failure.strerror}") from failure
    # Docker only warns about an argument that no ARG declares, while dsec would refuse it.
    lines = re.findall(r"(?im)^\s*ARG\s(.*)", re.sub(r"\\\s*\n", " ", text))
    declared = {word.partition("=")[0] for line in lines for word in line.split()}
    arguments = dict(dockerfile.arguments)
    for name in sorted(arguments.keys() - declared):
        warn_once(f"'{dockerfile.path}' does not declare the build argument {name}")
        del arguments[name]
    return arguments


class ImageCache:
    """Builds each source once, so that a job's samples do not each ask the registry."""

    def __init__(self) -> None:
        self._images: dict[ImageSource, BuiltImage] = {}
        self._locks: dict[ImageSource, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def get(self, client: AsyncClient, source: ImageSource) -> BuiltImage:
        async with self._locks[source]:
            if source not in self._images:
                with spec_of(source) as (spec, overrides):
                    self._images[source] = _describe(await client._build_report(spec, overrides))
            return self._images[source]

    def clear(self) -> None:
        self._images.clear()
        self._locks.clear()


def _describe(report: Any) -> BuiltImage:
    """Applies Docker's defaults to the keys that the image does not set."""
    workdir, user = report["runtime"].get("workdir"), report["runtime"].get("user")
    return BuiltImage(report["digest"], workdir or "/", user or "root")
