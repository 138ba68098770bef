"""Machines that share a store, each with a home of its own, and checks that every kind of store must pass."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any


class Machine:
    def __init__(self, home: Path) -> None:
        self.environment = {**os.environ, "DSEC_HOME": str(home.absolute())}

    def attempt(self, *arguments: str) -> "subprocess.CompletedProcess[str]":
        return subprocess.run(
            ["dsec", *arguments],
            env=self.environment,
            check=False,
            capture_output=True,
            text=True,
        )

    def run(self, *arguments: str) -> str:
        done = self.attempt(*arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def json(self, *arguments: str) -> Any:
        return json.loads(self.run(*arguments, "--json"))

    def push_text(self, name: str, version: str, text: str) -> Any:
        """Pushes an image of one layer, whose only file has `text`."""
        folder = Path("files", text)
        if not folder.exists():
            folder.mkdir(parents=True)
            (folder / "text").write_text(text)
        spec = {"name": name, "version": version, "base.dir": str(folder)}
        lines = [
            f"{key} = {json.dumps(value, ensure_ascii=False)}\n"
            for key, value in spec.items()
        ]
        Path("text.toml").write_text("".join(lines))
        return self.json("push", "text.toml")

    def shared_names(self) -> list[tuple[str, str]]:
        return [
            (each["name"], each["version"]) for each in self.json("images", "--shared")
        ]

    def __enter__(self) -> "Machine":  # noqa: PYI034
        return self

    def __exit__(self, *failure: object) -> None:
        self.run("node", "stop")


def check_a_sandbox_starts_from_the_store(builder: Machine) -> None:
    assert builder.json("push", "python")["layers_copied"] == 1
    assert builder.json("push", "python")["layers_copied"] == 0
    with Machine(Path("reader")) as reader:
        assert (
            reader.run("shell", "python", "--", "python3", "-c", "print(6 * 7)")
            == "42\n"
        )
        assert not list(Path("reader/store/layers").glob("*/erofs")), (
            "it was not read on demand"
        )
        assert reader.json("pull", "python")["layers_copied"] == 1


def check_names_are_listed_removed_and_collected(builder: Machine) -> None:
    odd = "a b+é&=%--" + "x" * 150
    assert builder.shared_names() == []
    for name, version, text in [
        ("app", "1", "old"),
        ("app", "2", "new"),
        (odd, "1", "odd"),
    ]:
        builder.push_text(name, version, text)
    assert builder.shared_names() == [(odd, "1"), ("app", "1"), ("app", "2")]

    builder.run("images", "rm", "--shared", "app:1", odd)
    assert builder.shared_names() == [("app", "2")]
    assert builder.attempt("images", "rm", "--shared", "app:1").returncode == 2
    assert builder.json("gc", "shared")["recent_layers_kept"] == 2
    planned = builder.json("gc", "shared", "--min-age", "0s", "--dry-run")
    assert (planned["images_removed"], planned["layers_removed"]) == (2, 2)
    assert builder.json("gc", "shared", "--min-age", "0s") == planned
    assert builder.json("gc", "shared", "--min-age", "0s")["layers_removed"] == 0

    assert Machine(Path("puller")).json("pull", "app")["layers_copied"] == 1
    assert builder.push_text("app", "1", "old")["layers_copied"] == 1
