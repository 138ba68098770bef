"""E2B's Python SDK, unmodified, runs commands and uses files in a sandbox of a node."""

import io
import os
from datetime import UTC, datetime

import pytest
from e2b_servers import wait_until

pytest_plugins = ["e2b_servers"]
e2b = pytest.importorskip("e2b")
Sandbox = e2b.Sandbox


@pytest.fixture
def box(e2b_url):
    return Sandbox.create("python", allow_internet_access=False)


def test_commands_stream_their_output_and_report_their_end(box):
    script = "echo out; until [ -e go ]; do sleep 0.01; done; echo é >&2; exit 3"
    with pytest.raises(e2b.CommandExitException) as failed:
        box.commands.run(script, on_stdout=lambda _: box.files.write("go", ""))
    result = failed.value
    assert (result.stdout, result.stderr, result.exit_code) == ("out\n", "é\n", 3)
    text = "a 'b' \"c\" $d `e`\n"
    shown = box.commands.run(
        'printf "%s" "$T"; id -un; pwd; cat',
        envs={"T": text},
        user="nobody",
        cwd="/tmp",
    )
    assert shown.stdout == text + "nobody\n/tmp\n"
    assert box.commands.run("pwd", cwd="~").stdout == "/root\n"
    lines = box.commands.run("seq 1000000").stdout
    assert lines == "".join(f"{i}\n" for i in range(1, 1000001))
    for options, cause in (({"cwd": "/none"}, "/none"), ({"user": "no-one"}, "no-one")):
        with pytest.raises(e2b.InvalidArgumentException, match=cause):
            box.commands.run("true", **options)
    with pytest.raises(e2b.TimeoutException):
        box.commands.run("sleep 100", timeout=0.3)
    wait_until(lambda: box.commands.list() == [])


def test_a_background_command_takes_input_and_signals(box):
    cat = box.commands.run("echo $$; cat", background=True, stdin=True, envs={"A": "1"})
    (info,) = box.commands.list()
    assert (info.pid, info.args[-1], info.envs) == (cat.pid, "echo $$; cat", {"A": "1"})
    cat.send_stdin("one\n")
    box.commands.stream_input(cat.pid, iter(["two\n", b"three\n"]))
    cat.close_stdin()
    assert cat.wait().stdout == f"{cat.pid}\none\ntwo\nthree\n"

    sleeping = box.commands.run("sleep 100", background=True)
    with pytest.raises(e2b.SandboxException, match="no standard input"):
        sleeping.send_stdin("x")
    assert sleeping.kill()
    with pytest.raises(e2b.CommandExitException) as killed:
        sleeping.wait()
    assert (killed.value.exit_code, killed.value.error) == (-1, "killed by signal 9")
    assert not box.commands.kill(sleeping.pid)
    assert box.commands.list() == []


def test_a_commands_children_finish_their_output_and_are_killed_with_it(box):
    late = box.commands.run("exec > >(sleep 0.1; cat); echo late; sleep 100 &")
    assert late.stdout == "late\n"
    script = "timeout 100 sh -c 'echo $$ > child; sleep 100'; true"
    parent = box.commands.run(script, background=True)
    wait_until(lambda: box.files.exists("child"))
    assert parent.kill()
    is_gone = "test -e /proc/$(cat child) || echo gone"
    wait_until(lambda: box.commands.run(is_gone).stdout == "gone\n")


def test_a_path_or_a_download_never_yields_another_files_content(box):
    box.commands.run("mkdir -p a/b; ln -s a/b link; echo real > a/f; echo other > f")
    assert box.files.read("link/../f") == "real\n"
    box.commands.run("truncate -s 100M large new")
    pieces = iter(box.files.read("large", format="stream"))
    next(pieces)
    box.commands.run("mv new large")
    with pytest.raises(Exception, match="(?i)clos|incomplete|body"):
        list(pieces)


def test_a_client_reconnects_to_a_command_and_misses_nothing(box):
    first = box.commands.run("read a; echo $a", background=True, stdin=True)
    second = Sandbox.connect(box.sandbox_id).commands.connect(first.pid)
    first.send_stdin("for both\n")
    assert first.wait().stdout == second.wait().stdout == "for both\n"

    left = box.commands.run("read a; echo $a; exit 4", background=True, stdin=True)
    left.disconnect()
    box.commands.send_stdin(left.pid, "meanwhile\n")
    wait_until(lambda: box.commands.list() == [])
    with pytest.raises(e2b.CommandExitException) as ended:
        box.commands.connect(left.pid).wait()
    assert (ended.value.stdout, ended.value.exit_code) == ("meanwhile\n", 4)

    flood = "read a; head -c 50000000 /dev/zero; touch flooded"
    unread = box.commands.run(flood, background=True, stdin=True)
    unread.disconnect()
    box.commands.send_stdin(unread.pid, "\n")
    wait_until(lambda: box.files.exists("flooded"))
    assert 0 < len(box.commands.connect(unread.pid).wait().stdout) < 1_000_000
    with pytest.raises(e2b.NotFoundException):
        box.commands.connect(999999)


def test_a_terminal_is_resized_and_reconnected_to(box):
    terminal = box.pty.create(e2b.PtySize(rows=24, cols=80))
    terminal.disconnect()
    box.pty.resize(terminal.pid, e2b.PtySize(rows=30, cols=100))
    again = box.pty.connect(terminal.pid)
    box.pty.send_stdin(terminal.pid, b"stty size; echo $TERM; exit\n")
    screen = []
    again.wait(on_pty=screen.append)
    assert b"30 100\r\nxterm-256color\r\n" in b"".join(screen)
    assert box.pty.kill(box.pty.create(e2b.PtySize(rows=24, cols=80)).pid)


def test_files_of_any_size_and_name_are_written_and_read(box):
    large = os.urandom(9 * 2**20)
    for options in ({}, {"gzip": True}, {"use_octet_stream": True}):
        box.files.write("large", large, **options)
        assert box.files.read("large", format="bytes") == large
    box.files.write("zeros", io.BytesIO(bytes(100 * 2**20)))
    assert sum(map(len, box.files.read("zeros", format="stream"))) == 100 * 2**20
    names = ['a "b";c.txt', "é +%41&?.txt", "new/folder/a\\b", "line\nbreak", "empty"]
    content = {name: "" if name == "empty" else f"--{name}\r\n--" for name in names}
    written = box.files.write_files(
        [{"path": k, "data": v} for k, v in content.items()]
    )
    assert [each.path for each in written] == [f"/workspace/{name}" for name in names]
    assert {name: box.files.read(name) for name in names} == content
    assert box.files.write("~/note", "x").path == "/root/note"
    with pytest.raises(e2b.FileNotFoundException):
        box.files.read("missing")
    with pytest.raises(e2b.InvalidArgumentException, match="folder"):
        box.files.read("new")


def test_files_are_listed_moved_and_removed_as_the_user_who_asks(box):
    files = box.files
    assert files.make_dir("/tmp/a/b", user="nobody")
    assert not files.make_dir("/tmp/a/b")
    files.write("/tmp/a/b/file", "12345", user="nobody")
    box.commands.run("ln -s b /tmp/a/link; chmod 640 /tmp/a/b/file")
    info = files.get_info("/tmp/a/b/file")
    assert (info.size, info.mode, info.permissions) == (5, 0o640, "-rw-r-----")
    assert (info.owner, info.group) == ("nobody", "nogroup")
    assert abs((datetime.now(UTC) - info.modified_time).total_seconds()) < 100
    assert [
        (e.path, e.type.value, e.symlink_target) for e in files.list("/tmp/a", 2)
    ] == [
        ("/tmp/a/b", "dir", None),
        ("/tmp/a/b/file", "file", None),
        ("/tmp/a/link", "symlink", "b"),
    ]
    assert [entry.name for entry in files.list("/tmp/a")] == ["b", "link"]
    assert files.rename("/tmp/a/b", "/tmp/c/d").path == "/tmp/c/d"
    for refused in (
        lambda: files.read("/etc/shadow", user="nobody"),
        lambda: files.write("/etc/new", "", user="nobody"),
        lambda: files.list("/root", user="nobody"),
        lambda: files.remove("/etc/passwd", user="nobody"),
        lambda: files.rename("/etc/passwd", "/tmp/passwd", user="nobody"),
    ):
        with pytest.raises(e2b.SandboxException, match="(?i)permission denied"):
            refused()
    box.commands.run("ln -s /tmp/c /tmp/a/outside")
    for path in ("/tmp/a", "/tmp/a"):
        files.remove(path)
    assert not files.exists("/tmp/a")
    assert files.read("/tmp/c/d/file") == "12345"
    with pytest.raises(e2b.FileNotFoundException):
        files.rename("/tmp/a", "/tmp/e")


def test_a_watcher_reports_changes(box):
    def events_of(watcher):
        return [(e.type.value, e.name) for e in watcher.get_new_events()]

    box.files.make_dir("old")
    flat, deep = box.files.watch_dir("."), box.files.watch_dir(".", recursive=True)
    box.commands.run("echo x > a; chmod 600 a; mv a b; rm b; : > old/c")
    expected = [("create", "a"), ("write", "a"), ("chmod", "a"), ("rename", "a")]
    expected += [("create", "b"), ("remove", "b")]
    assert events_of(flat) == expected
    assert events_of(deep) == [*expected, ("create", "old/c")]
    box.commands.run("mkdir -p new/deep; : > new/deep/d")
    assert ("create", "new/deep/d") in events_of(deep)
    box.commands.run("mv new moved; : > moved/deep/e")
    assert ("create", "moved/deep/e") in events_of(deep)
    deep.stop()
    box.files.write_files([{"path": letter * 250, "data": ""} for letter in "ab"])
    box.commands.run(
        "python3 -c 'import os\nfor i in range(9000): os.chmod(\"ab\"[i % 2] * 250, 0o600)'"
    )
    with pytest.raises(e2b.SandboxException, match="lost events"):
        for _ in range(2):
            flat.get_new_events()
    with pytest.raises(e2b.FileNotFoundException):
        box.files.watch_dir("missing")
