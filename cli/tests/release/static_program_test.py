"""Runs the static program as an ordinary user, on a host that has no other program or library."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from registries import make_certificate, running_registry

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="making the host needs root")

USER = 61234

# Makes the folder `host` the root of a new mount namespace, and becomes the user.
ENTER_HOST = f"""
import ctypes, os, subprocess, sys
subprocess.run("mount --bind host host && cd host && mkdir -p dev proc sys && "
               "mount --rbind /dev dev && mount --rbind /proc proc && mount --rbind /sys sys",
               shell=True, check=True)
os.chdir("host")
libc = ctypes.CDLL(None)
assert libc.pivot_root(b".", b".") == 0 and libc.umount2(b".", 2) == 0
os.chdir("/home")
os.setgroups([]), os.setgid({USER}), os.setuid({USER})
os.execve("/dsec", ["dsec", *sys.argv[1:]], {{"HOME": "/home", "PATH": "/"}})
"""


def on_host(*arguments):
    command = [
        "unshare",
        "--mount",
        "--propagation",
        "private",
        "/usr/bin/python3",
        "-c",
    ]
    return subprocess.run(
        [*command, ENTER_HOST, *arguments], check=False, capture_output=True, text=True
    )


def write_on_host(path, text):
    Path("host", path).parent.mkdir(parents=True, exist_ok=True)
    Path("host", path).write_text(text)


@pytest.fixture
def bare_host(folder, build):
    if not (build / "dsec-static").exists():
        pytest.skip("scripts/test builds the static program only on Debian 12")
    # As on RHEL, whose plug-ins a static program could not load. The user is not in /etc/passwd.
    write_on_host(
        "etc/nsswitch.conf",
        "passwd: sss systemd\nhosts: resolve [!UNAVAIL=return] myhostname\n",
    )
    write_on_host("etc/hosts", "127.0.0.1 localhost registry.test\n")
    shutil.copy(build / "dsec-static", "host/dsec")
    Path("host/home").mkdir()
    os.chown("host/home", USER, USER)
    yield
    on_host("node", "stop")


def root_with_python(sandbox):
    pack = "cd / && tar -cf /dev/shm/root.tar --exclude=usr/share --exclude=perl* --exclude=gconv --exclude='__pycache__' bin etc lib* usr"
    assert sandbox.exec(pack).ok
    return sandbox.read_file("/dev/shm/root.tar", limit=1 << 30)


def test_one_file_runs_a_job_from_a_registry_and_from_a_tarball(bare_host, sandbox):
    root = root_with_python(sandbox)
    assert on_host("init").returncode == 0
    assert '\nimage = "python:' in Path("host/home/env.toml").read_text()

    tls = make_certificate("registry.test")
    with running_registry(tls=tls) as registry:
        registry.push_archives("1", root)
        image = registry.address.replace("127.0.0.1", "registry.test") + "/app:1"
        mirrors = f"[mirrors]\npython = '{image}'\ndebian = '{image}'\n"
        on_host("images")  # It makes the home.
        write_on_host("home/.local/share/dsec/config.toml", mirrors)
        untrusted = on_host("build", "env.toml")
        assert untrusted.returncode == 2 and "certificate" in untrusted.stderr

        write_on_host(
            "etc/pki/tls/certs/ca-bundle.crt", Path(tls["certificate"]).read_text()
        )
        job = on_host("run", "eval.toml", "--set", "gate.min_reward=1")
        assert job.returncode == 0, job.stderr

        # Without mmdebstrap, a Debian base comes from an image, which is asked for only once.
        write_on_host("home/debian.toml", "name = 'd'\nbase.debian = 'bookworm'")
        assert on_host("build", "debian.toml").returncode == 0
    assert on_host("build", "debian.toml").returncode == 0
    assert not Path("host/home/debian.lock").exists()

    Path("host/home/root.tar").write_bytes(root)
    write_on_host("home/env.toml", "name = 'from-tar'\nbase.tar = 'root.tar'")
    job = on_host("run", "eval.toml", "--set", "gate.min_reward=1")
    assert job.returncode == 0, job.stderr
