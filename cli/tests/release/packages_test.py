"""Installs dsec each way that the manual gives, and uses it with the checkout gone."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
import tomllib
from homes import BUILD
from manual import SOURCE, blocks_of

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="installing needs root")

# What it writes to the host's folders goes with the mount namespace. The test's own is /mnt.
PRELUDE = r"""
mount --bind .. /mnt
cd /mnt/work
mkdir /mnt/changes
mount -t tmpfs tmpfs /mnt/changes
for folder in usr etc var; do
  mkdir -p /mnt/changes/$folder/{upper,work}
  mount -t overlay overlay /$folder \
    -o lowerdir=/$folder,upperdir=/mnt/changes/$folder/upper,workdir=/mnt/changes/$folder/work
done
hide_checkout() {
  mount -t tmpfs tmpfs "$BUILD"
  mount -t tmpfs tmpfs "$SOURCE"
}
use_dsec() {
  mkdir empty
  (cd empty && dsec init && dsec run eval.toml --set gate.min_reward=1)
}
use_python() {
  "$1" -c 'import dsec; print(dsec.Client().call("starter", "echo $((6 * 7))").result.stdout)' |
    grep -x 42
}
new_python() { python3 -m venv --system-site-packages --without-pip "$1"; }
trap 'kill $(jobs -p) 2>/dev/null || true; wait; dsec node stop || true' EXIT
"""


@pytest.fixture
def apart(home, build):
    def run(script):
        environment = {
            "PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
            "HOME": "/mnt/work",
            "DSEC_HOME": "/mnt/home",
            "PIP_NO_INDEX": "1",
            "SOURCE": SOURCE,
            "BUILD": build,
        }
        shell = ["bash", "-euxo", "pipefail", "-c", PRELUDE + script]
        command = ["unshare", "--mount", "--propagation", "private", *shell]
        return subprocess.check_output(command, env=environment, text=True)

    return run


@pytest.fixture(scope="module")
def packages():
    with tempfile.TemporaryDirectory() as out:
        script = 'source scripts/lib.sh && make_packages "$@"'
        subprocess.run(["bash", "-c", script, "-", BUILD, out], cwd=SOURCE, check=True)
        yield Path(out)


def field_of(packages, name, field):
    [file] = packages.glob(f"{name}_*.deb")
    return subprocess.check_output(
        ["dpkg-deb", "--field", file, field], text=True
    ).strip()


def test_the_packages_install_work_and_leave(apart, packages):
    for file in [*packages.glob("*.deb"), *packages.glob("*.whl")]:
        shutil.copy(file, ".")
    Path("sdk").mkdir()
    for block in blocks_of(SOURCE / "docs/sdks.md"):
        block.save_if_asked()
    said = apart("""
        hide_checkout
        dpkg --install ./*.deb
        use_dsec
        use_python python3
        dsec run /usr/share/doc/dsec/testdata/examples/quickstart/eval.toml
        test -f /usr/share/bash-completion/completions/dsec
        test -f /usr/share/zsh/vendor-completions/_dsec

        cmake -S . -B sdk -G Ninja && cmake --build sdk
        sdk/sandbox
        export DSEC_TOKEN=secret
        dsec run empty/eval.toml --set agent.kind=external --listen 127.0.0.1:0 2> log &
        until url=$(grep -o 'http://.*' log); do kill -0 $!; sleep 0.05; done
        sdk/trainer "$url"
        wait $!

        dpkg --purge python3-dsec libdsec-dev
        test ! -e /usr/lib/python3/dist-packages/dsec
        new_python venv
        venv/bin/python -m pip install ./*.whl
        if ls ./*manylinux*.whl; then
          dsec node stop
          dpkg --purge dsec
          dsec() { /mnt/work/venv/bin/dsec "$@"; }
        fi
        use_python venv/bin/python
        test -f venv/lib/*/site-packages/dsec/py.typed
    """)
    assert "\n5\nABC\n" in said and "/workspace\nfailed\n" in said


def test_the_packages_name_what_they_need(packages, build):
    def named(*fields):
        lists = ", ".join(field_of(packages, "dsec", field) for field in fields)
        return {each.split()[0] for each in lists.split(", ")}

    def owners(folder, names):
        search = ["dpkg", "--search", *(f"*{folder}/{name}" for name in names)]
        return set(
            re.findall(
                "^[^:]+", subprocess.check_output(search, text=True), re.MULTILINE
            )
        )

    headers = subprocess.check_output(["objdump", "-p", build / "dsec"], text=True)
    libraries = re.findall(r"NEEDED +(lib\S+)", headers)
    assert len(libraries) > 5
    # spdlog and RE2 are named through virtual packages, which also give a dependency's version.
    depends = {re.sub(r"-(fmt|absl)\d+$", "", name) for name in named("Depends")}
    assert owners("-linux-gnu", libraries) <= depends
    programs = (
        "mmdebstrap",
        "newuidmap",
        "qemu-img",
        "qemu-system-x86_64",
        "mke2fs",
    )
    assert owners("bin", programs) <= named("Depends", "Recommends", "Suggests")


def test_the_installed_manuals_links_hold(packages, folder):
    [package] = packages.glob("dsec_*.deb")
    subprocess.run(["dpkg-deb", "--extract", package, "."], check=True)
    manual = Path("usr/share/doc/dsec")
    targets = [
        page.parent / path
        for page in [manual / "README.md", *manual.glob("docs/*.md")]
        for path in re.findall(r"\]\(([^):#]+)[)#]", page.read_text())
    ]
    assert len(targets) > 100
    assert [target for target in targets if not target.exists()] == []


def test_the_static_program_comes_with_its_libraries_licences(packages, build):
    if not (build / "dsec-static").exists():
        pytest.skip("scripts/test builds the static program only on Debian 12")
    [program] = packages.glob("dsec-*-linux-*")
    headers = subprocess.check_output(["objdump", "-p", program], text=True)
    assert "NEEDED" not in headers and "INTERP" not in headers
    [licences] = packages.glob("*-licences.txt")
    named = set(re.findall(r"^==== (\S+)", licences.read_text(), re.MULTILINE))
    assert named >= {"glibc", "curl", "openssl", "libgit2", "fuse3", "sqlite3"}


def test_program_and_sdk_have_one_version(packages):
    project = tomllib.loads((SOURCE / "sdk/python/pyproject.toml").read_text())[
        "project"
    ]
    assert project["version"] == field_of(packages, "dsec", "Version")


def test_a_clone_installs_and_works(apart, build):
    if not (SOURCE / ".git").exists():
        pytest.skip("this is no git checkout")
    # The tracked files as they are now, so that this holds before a commit too.
    tracked = subprocess.check_output(
        ["git", "-C", SOURCE, "ls-files", "-z"], text=True
    )
    for name in tracked.split("\0")[:-1]:
        if (SOURCE / name).exists():
            Path("origin", name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(SOURCE / name, Path("origin", name))
    # Compiling again would take minutes. It would give the same, if the clone has all that was read.
    read = subprocess.check_output(["ninja", "-C", build, "-t", "deps"], text=True)
    inputs = {
        (build / line.strip()).resolve()
        for line in set(read.splitlines())
        if line[:1] == " "
    }
    ours = {
        each for each in inputs if SOURCE in each.parents and build not in each.parents
    }
    assert len(ours) > 100
    missing = [
        each for each in ours if not ("origin" / each.relative_to(SOURCE)).exists()
    ]
    assert [each for each in missing if each.exists()] == []
    apart("""
        git -C origin init --quiet
        git -C origin add --all
        git -C origin -c user.name=test -c user.email=test@localhost commit --quiet --message all
        git clone --quiet file:///mnt/work/origin clone
        cmake -S clone -B configured -G Ninja

        # The clone takes the checkout's place, with a throwaway view of its build.
        mkdir -p /mnt/changes/build/{upper,work,view}
        (cd "$BUILD" && mount -t overlay overlay /mnt/changes/build/view \\
          -o lowerdir=.,upperdir=/mnt/changes/build/upper,workdir=/mnt/changes/build/work)
        mount --bind clone "$SOURCE"
        mkdir -p "$BUILD"
        mount --bind /mnt/changes/build/view "$BUILD"
        cmake --install "$BUILD"
        new_python venv
        venv/bin/python -m pip install --no-build-isolation \\
          'git+file:///mnt/work/origin#subdirectory=sdk/python'

        hide_checkout
        test "$(command -v dsec)" = /usr/local/bin/dsec
        use_dsec
        use_python venv/bin/python
    """)
