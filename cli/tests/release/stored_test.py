"""What each release has stored still opens, whole. testdata/stored/make.py made the archives."""

import json
import re
import sqlite3
import subprocess
import tarfile
import urllib.request
from contextlib import closing
from pathlib import Path

import pytest

ARCHIVES = sorted((Path(__file__).parents[3] / "testdata/stored").glob("*.tar.gz"))


def dsec(*arguments):
    return json.loads(subprocess.check_output(["dsec", *arguments, "--json"]))


def as_much_as(then, now):
    """`now` without the keys that are new."""
    if isinstance(then, dict) and isinstance(now, dict):
        return {key: as_much_as(then[key], now[key]) for key in then if key in now}
    if isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        return [as_much_as(*pair) for pair in zip(then, now, strict=True)]
    return now


@pytest.fixture(params=ARCHIVES, ids=lambda archive: archive.name)
def facts(request, folder):
    with tarfile.open(request.param) as archive:
        archive.extractall(folder.parent)
    version = request.param.name.removesuffix(".tar.gz")
    return json.loads((folder.parent / "facts.json").read_text()) | {"version": version}


@pytest.fixture
def runnable(facts, home):
    """The jobs, on today's Debian in place of the one that the archive lacks."""
    python = (home / "store/names/python/latest").read_text().strip()
    with closing(sqlite3.connect(home / "jobs.db")) as database, database:
        database.execute("UPDATE images SET digest = ?", (python,))
    return facts


def test_commands_say_what_they_said_then(facts):
    for command, then in facts["said"]:
        assert as_much_as(then, dsec(*command)) == then, command
    for job in (facts["finished"], facts["interrupted"]):
        assert dsec("audit", job, "--verify")["problems"] == []
        subprocess.run(["dsec", "report", job, "-o", "report.html"], check=True)
    assert dsec("gc", "--verify")["damaged"] == []


def test_dsec_view_can_be_the_first_command(facts):
    with subprocess.Popen(["dsec", "view"], stdout=subprocess.PIPE, text=True) as view:
        try:
            url, token = view.stdout.readline().strip().split("/?token=")
            request = urllib.request.Request(
                url + "/api/jobs", headers={"Authorization": "Bearer " + token}
            )
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            assert facts["finished"] in direct.open(request).read().decode()
        finally:
            view.terminate()


def test_a_cursor_reads_every_stored_result(facts):
    for state in ("finished", "interrupted"):
        page = dsec("results", facts[state], "--after=0")
        assert (page["state"], page["more"]) == (state, False)
        paged = {result["rollout"]: result["status"] for result in page["results"]}
        listed = {
            each["rollout"]: each["status"] for each in dsec("results", facts[state])
        }
        assert paged == {
            id: status for id, status in listed.items() if status != "pending"
        }


def test_token_ids_that_were_stored_whole_are_read_whole(facts, home):
    ids = [list(range(100 * step)) for step in (1, 2)]
    with closing(sqlite3.connect(home / "jobs.db")) as database, database:
        (job,) = database.execute(
            "SELECT job FROM jobs WHERE id = ?", (facts["finished"],)
        ).fetchone()
        database.execute("DELETE FROM steps WHERE job = ? AND rollout = 1", (job,))
        database.executemany(
            "INSERT INTO steps (job, rollout, step, time, seconds, reply) VALUES (?, 1, ?, 0, 0, ?)",
            [
                (job, n + 1, json.dumps({"prompt_token_ids": each}))
                for n, each in enumerate(ids)
            ],
        )
    steps = dsec("show", facts["finished"] + "-1")["transcript"]
    assert [step["reply"]["prompt_token_ids"] for step in steps] == ids


def test_an_image_runs(runnable):
    sandbox = dsec("sandbox", "create", "notes:1")["id"]
    subprocess.run(["dsec", "sandbox", "cp", f"{sandbox}:/etc", "etc"], check=True)
    assert Path("etc/é note").read_text() == "from the base\n"
    if runnable["version"] != "0.1.0":
        assert Path("etc/sparse").read_bytes() == bytes(8 << 20) + b"after a hole"


def test_its_shared_store_serves_images_and_takes_new_ones(facts, home, monkeypatch):
    def read_note(machine):
        monkeypatch.setenv("DSEC_HOME", str(Path(machine).absolute()))
        try:
            sandbox = dsec("sandbox", "create", "notes:1")["id"]
            copy = ["dsec", "sandbox", "cp", f"{sandbox}:/etc/é note", "note"]
            subprocess.run(copy, check=True)
        finally:
            subprocess.run(["dsec", "node", "stop"], check=True)
        assert Path("note").read_text() == "from the base\n"
        assert dsec("pull", "notes:1")["layers_copied"] == 2
        assert dsec("gc", "--verify")["damaged"] == []

    shared = home.with_name("shared")
    if not shared.exists():  # In 0.1.0, it had the files of a local store.
        shared = home / "store"
    monkeypatch.setenv("DSEC_STORE", str(shared))
    read_note("first")

    Path("files").mkdir()
    Path("files/new").write_text("new")
    Path("env.toml").write_text("name = 'new'\nbase.dir = 'files'")
    assert dsec("push", "env.toml")["layers_copied"] == 1
    assert (shared / "format").read_text() == "2\n"
    read_note("second")
    assert dsec("pull", "new")["layers_copied"] == 1

    (shared / "format").write_text("3\n")
    refused = subprocess.run(
        ["dsec", "pull", "new"], capture_output=True, text=True, check=False
    )
    assert "has format version 3" in refused.stderr and "upgrade dsec" in refused.stderr


def test_saved_work_is_graded_again_as_it_was(runnable):
    def grades(job):
        keys = ("task", "reward", "raw_reward", "attempts")
        return [[result[key] for key in keys] for result in dsec("results", job)]

    job = runnable["finished"]
    Path("again.toml").write_text(
        "env = 'python'\ntasks.file = 'gone'\nagent.kind = 'nop'\n"
        "verify.run = \"grep -x 'é 答' answer\""
    )
    assert grades(dsec("regrade", job, "again.toml")["job"]) == grades(job)


def test_an_interrupted_job_goes_on_from_its_checkpoints(runnable):
    assert dsec("resume", runnable["interrupted"])["passed"] == 3
    results = dsec("results", runnable["interrupted"])
    assert [(each["restores"], each["replayed"]) for each in results] == [(1, 0)] * 3
    # Its log now has entries of both releases.
    assert dsec("audit", runnable["interrupted"], "--verify")["problems"] == []


def test_a_gateway_knows_its_projects_tokens_and_images(facts, monkeypatch):
    monkeypatch.setenv("DSEC_TOKEN", "a-new-admin-token")
    serve = ["dsec", "cluster", "serve", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(serve, stderr=subprocess.PIPE, text=True) as gateway:
        try:
            url = re.search(r"http://\S+", gateway.stderr.readline())[0]
            monkeypatch.setenv("DSEC_URL", url)
            monkeypatch.setenv("DSEC_TOKEN", facts["token"])
            monkeypatch.setenv("DSEC_HOME", str(Path("elsewhere").absolute()))
            [project] = dsec("project", "ls")
            assert (project["name"], project["quota"]["sandboxes"]) == ("team", 7)
            assert dsec("pull", "notes:1")["layers_copied"] == 2
        finally:
            gateway.terminate()
