"""A registry as the shared store, and removing images from a shared store while it is in use."""

import json
import subprocess
import time
from pathlib import Path

import pytest
import shared_stores
from registries import running_registry
from shared_stores import Machine


@pytest.fixture
def with_registry(home, monkeypatch):
    with running_registry() as registry:
        monkeypatch.setenv("DSEC_STORE", f"oci://{registry.address}/team/store")
        yield Machine(home)


@pytest.fixture
def with_folder(home, monkeypatch):
    monkeypatch.setenv("DSEC_STORE", str(Path("shared").absolute()))
    return Machine(home)


def test_a_sandbox_starts_from_a_registry(with_registry):
    shared_stores.check_a_sandbox_starts_from_the_store(with_registry)


def test_names_in_a_registry_are_listed_removed_and_collected(with_registry):
    shared_stores.check_names_are_listed_removed_and_collected(with_registry)


def await_file(pattern):
    deadline = time.monotonic() + 60
    while not list(Path("shared").glob(pattern)):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_what_a_sandbox_or_a_push_takes_up_during_a_collection_stays(with_folder):
    builder = with_folder
    python = builder.json("push", "python")["digest"]
    for text in ("pushed-again", "unused"):
        builder.push_text(text, "1", text)
    builder.run("images", "rm", "--shared", "python", "pushed-again", "unused")

    collect = ["dsec", "gc", "shared", "--min-age", "0s", "--json"]
    with Machine(Path("reader")) as reader:
        reader.run("doctor")  # Its node is ready before the collection begins.
        with subprocess.Popen(collect, stdout=subprocess.PIPE) as collection:
            await_file("collecting")
            assert "is running" in builder.attempt(*collect[1:]).stderr
            sandbox = reader.run("sandbox", "create", python).strip()
            assert (
                builder.push_text("pushed-again", "1", "pushed-again")["layers_copied"]
                == 0
            )
            assert not Path("shared/collecting").exists(), "the push did not wait"
            assert json.load(collection.stdout)["layers_removed"] == 1
        assert (
            reader.run("sandbox", "exec", sandbox, "--", "python3", "-c", "import ssl")
            == ""
        )
        assert (
            Machine(Path("puller")).json("pull", "pushed-again")["layers_copied"] == 1
        )

        reader.run("sandbox", "stop", sandbox)
    assert builder.json(*collect[1:-1], "--dry-run")["layers_removed"] == 0
    reader.run("gc")
    assert builder.json(*collect[1:-1], "--dry-run")["layers_removed"] == 1


def test_a_damaged_image_stops_the_collection(with_folder):
    image = with_folder.push_text("app", "1", "text")["digest"]
    Path("shared/images", image[7:]).write_text("{}")
    refused = with_folder.attempt("gc", "shared", "--min-age", "0s")
    assert refused.returncode == 3 and "or damaged" in refused.stderr
    assert len(list(Path("shared/layers").iterdir())) == 1
