"""`dsec images export`, read back by dsec, skopeo and buildah."""

import json
import subprocess
from pathlib import Path

import pytest
from registries import running_registry

CHANGES = r"""
rm /etc/motd; rm -r /var/log; mkdir /var/log; echo new > /var/log/only
echo same > one; ln one two; chown 33:34 one; chmod 4750 one; ln -s one link; mkfifo pipe
touch "$(printf 'caf\351')" 'résumé' $(printf 'n%.0s' $(seq 200)); touch -d '2001-02-03 04:05:06.5' dated
truncate -s 3M sparse; echo end >> sparse
python3 -c "import os; os.setxattr('one', 'user.note', b'\0kept')"
"""
LISTING = r"""
export LC_ALL=C; cd /app; find . /var/log /etc/motd -printf '%p %y %m %U:%G %n %l %T@\n' 2>&1 | grep -v ' d ' | sort | od -c
sha256sum sparse one; python3 -c "import os; print(os.getxattr('two', 'user.note'))"
"""


def dsec(*arguments):
    return subprocess.check_output(["dsec", *arguments], text=True)


@pytest.fixture
def small_image(home, source):
    """An image of one small layer, whose spec is env.toml."""
    Path("root").mkdir()
    Path("root/file").write_text("text")
    Path("env.toml").write_text("name = 'small'\nbase.dir = 'root'")


def test_an_export_has_the_same_files_and_settings(home, source):
    Path("env.toml").write_text(f"""name = 'original'
        base.spec = '{source}/testdata/examples/python.toml'
        workspace = {{ dest = '/app', run = [{json.dumps(CHANGES)}], network = 'none' }}
        runtime = {{ workdir = '/app', env = {{ GREETING = 'a=b é' }} }}""")
    dsec("images", "export", "env.toml", "docker-archive:my image.tar:team/app:1")
    expected = dsec("shell", "original", "--", "sh", "-c", LISTING)
    assert "kept" in expected

    Path("back.toml").write_text(
        "name = 'back'\nbase.image = 'docker-archive:my image.tar'"
    )
    assert dsec("shell", "back.toml", "--", "sh", "-c", LISTING) == expected
    assert (
        dsec("shell", "back", "--", "sh", "-c", "echo $PWD $GREETING") == "/app a=b é\n"
    )

    buildah = ["buildah", "--storage-driver=vfs", "--root=storage", "--runroot=run"]
    container = subprocess.check_output(
        [*buildah, "from", "-q", "docker-archive:my image.tar"]
    )
    root = subprocess.check_output([*buildah, "mount", container.strip()]).strip()
    assert (
        subprocess.check_output(["chroot", root, "sh", "-c", LISTING], text=True)
        == expected
    )


def test_every_target_gets_the_same_manifest(small_image):
    def digest_by_skopeo(reference):
        inspect = [
            "skopeo",
            "inspect",
            "--tls-verify=false",
            "--format={{.Digest}}",
            reference,
        ]
        return subprocess.check_output(inspect, text=True)

    with running_registry() as registry:
        targets = [
            "oci:out:a",
            "oci:out:b",
            "oci-archive:out.tar",
            f"docker://{registry.address}/app:1",
        ]
        digests = {dsec("images", "export", "env.toml", target) for target in targets}
        assert len(digests) == 1
        assert {digest_by_skopeo(target) for target in targets} == digests


def test_a_deep_image_is_made_shallow_enough_for_docker(small_image):
    steps = "".join(f"COPY root/file /{number}\n" for number in range(130))
    Path("Dockerfile").write_text("FROM scratch\n" + steps)
    Path("deep.toml").write_text("name = 'deep'\nbase.dockerfile = '.'")
    dsec("images", "export", "deep.toml", "oci:out")
    layers = json.loads(subprocess.check_output(["skopeo", "inspect", "oci:out"]))[
        "Layers"
    ]
    assert len(layers) == 100
    last = subprocess.check_output(
        ["tar", "-tf", "out/blobs/sha256/" + layers[-1][7:]], text=True
    )
    assert sorted(map(int, last.split())) == list(range(99, 130))


@pytest.mark.parametrize(
    ("target", "cause"),
    [("image.tar", "must begin with its format"), ("oci:root", "is not an OCI layout")],
)
def test_a_wrong_target_is_refused(small_image, target, cause):
    command = ["dsec", "images", "export", "env.toml", target]
    refused = subprocess.run(command, check=False, capture_output=True, text=True)
    assert refused.returncode == 2 and cause in refused.stderr
    assert [path.name for path in Path("root").iterdir()] == ["file"]
