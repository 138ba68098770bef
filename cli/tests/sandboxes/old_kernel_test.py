"""A node on Linux 5.14, as far as a seccomp filter can imitate that kernel."""

import os
import socket
import subprocess
import sys
import threading
from pathlib import Path

import dsec
import pytest
from dsec_jobs import dsec_json, write_tasks

# The kernel restarts each connect that the timer interrupts.
CONNECT_WHILE_SIGNALLED = """
import signal, socket, sys
signal.signal(signal.SIGALRM, lambda *_: None)
signal.siginterrupt(signal.SIGALRM, False)
signal.setitimer(signal.ITIMER_REAL, 0.0005, 0.0005)
for _ in range(50):
    with socket.socket() as connection:
        connection.connect(("127.0.0.1", int(sys.argv[1])))
        assert connection.recv(5) == b"hello"
signal.setitimer(signal.ITIMER_REAL, 0)
"""


@pytest.fixture
def old_node(home, source):
    launcher = [sys.executable, source / "cli/testing/old_kernel.py"]
    serve = [*launcher, "dsec", "node", "serve"]
    with subprocess.Popen(serve, stderr=subprocess.PIPE, text=True) as node:
        try:
            assert any("listens" in line for line in node.stderr)
            yield
        finally:
            node.terminate()


@pytest.fixture
def server():
    def greet():
        while True:
            with listener.accept()[0] as connection:
                if is_over.is_set():
                    return
                accepted.append(connection)
                connection.sendall(b"hello")

    accepted, is_over = [], threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        greeting = threading.Thread(target=greet)
        greeting.start()
        yield listener.getsockname()[1], accepted
        is_over.set()
        socket.create_connection(listener.getsockname()).close()
        greeting.join()


# One test, because the node takes seconds to unpack the image.
@pytest.mark.skipif(os.geteuid() != 0, reason="only root can load the filter")
def test_root_runs_jobs_on_unpacked_layers_and_interrupted_connects_succeed(
    old_node, server
):
    checks = {each["name"]: each["detail"] for each in dsec_json("doctor")["checks"]}
    assert "unpacked" in checks["layers"]

    write_tasks(1)
    Path("eval.toml").write_text("""
        env = "python"
        tasks.file = "tasks.jsonl"
        agent = { kind = "script", steps = ["rm -r /var/log; mkdir /var/log; mv /opt /moved"] }
        verify.keep = ["/"]
        verify.run = 'test -z "$(ls /var/log)" -a -d /moved -a $(stat -c %u /etc/passwd) = 0'
    """)
    for setting in ("runtime.backend=fncall", "verify.isolation=clean"):
        assert dsec_json("run", "eval.toml", "--set", setting)["passed"] == 1

    port, accepted = server
    runtime = dsec.Runtime(network=[f"localhost:{port}"])
    with dsec.Client() as client, client.create("python", runtime) as sandbox:
        result = sandbox.exec(["python3", "-c", CONNECT_WHILE_SIGNALLED, str(port)])
    assert result.ok, result.stderr
    assert len(accepted) == 50
