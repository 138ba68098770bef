"""A real Kubernetes cluster that leaves the host as it is.

The control plane and an image registry run in a network namespace of their own. The kubelet,
containerd and kube-proxy change kernel settings and cgroups, so they run in a virtual machine, under
software emulation. make-kubelet-disk.sh makes that machine's disk. The cluster has no DNS.
"""

import base64
import ctypes
import hashlib
import io
import json
import os
import subprocess
import tarfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

CLONE_NEWNET = 0x40000000
HOST, GUEST = "10.200.0.1", "10.200.0.2"
PODS, SERVICES = "10.244.0.0/24", "10.96.0.0/24"
SERVER = f"https://{HOST}:6443"
REGISTRY = f"{HOST}:5000"
MACHINE = "machine"
ADMIN_TOKEN = "a-made-up-token-of-the-admin"

CONTAINERD_CONFIG = f"""version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{REGISTRY}/pause:1"
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "/opt/cni/bin"
[plugins."io.containerd.grpc.v1.cri".registry.mirrors."{REGISTRY}"]
endpoint = ["http://{REGISTRY}"]
"""
POD_NETWORK = {
    "cniVersion": "0.4.0",
    "name": "pods",
    "type": "bridge",
    "isDefaultGateway": True,
    "ipam": {"type": "host-local", "subnet": PODS},
}
KUBELET_CONFIG = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "authentication": {
        "x509": {"clientCAFile": "/etc/kubernetes/ca.crt"},
        "webhook": {"enabled": False},
    },
    "authorization": {"mode": "AlwaysAllow"},
    "resolvConf": "",
}
START_SCRIPT = f"""set -e
export PATH=/usr/local/bin:/usr/sbin:/usr/bin
mountpoint -q /proc || mount -t proc proc /proc
mountpoint -q /sys || mount -t sysfs sysfs /sys
mountpoint -q /dev || mount -t devtmpfs devtmpfs /dev
mkdir -p /dev/pts /dev/shm /volume
mount -t devpts devpts /dev/pts
mount -t tmpfs tmpfs /run
mount -t cgroup2 -o nsdelegate cgroup2 /sys/fs/cgroup
mount --make-rshared /
modprobe -a virtio_net overlay br_netfilter nf_conntrack loop fuse
hostname {MACHINE}
echo {"1" * 32} >/etc/machine-id
echo 127.0.0.1 localhost >/etc/hosts
ip link set lo up
ip address add {GUEST}/24 dev eth0
ip link set eth0 up
ip route add default via {HOST}
echo 1 >/proc/sys/net/ipv4/ip_forward
ulimit -n 65536
containerd --log-level=warn &
kube-proxy --kubeconfig=/etc/kubernetes/kubeconfig --cluster-cidr={PODS} &
until [ -S /run/containerd/containerd.sock ]; do sleep 1; done
kubelet --config=/etc/kubernetes/kubelet.json --kubeconfig=/etc/kubernetes/kubeconfig \\
  --node-ip={GUEST} --node-labels=pool=spot
"""


def eventually(find: Callable[[], T], seconds: float = 600) -> T:
    """Polls until `find` returns something true. Emulation is slow, so the limit is long."""
    deadline = time.monotonic() + seconds
    while not (found := find()):
        assert time.monotonic() < deadline, "what the test waits for has not happened"
        time.sleep(1)
    return found


def kubeconfig(user: dict[str, Any], **cluster: Any) -> str:
    """The text of a kubeconfig, which must lie beside ca.crt."""
    cluster = {"server": SERVER, "certificate-authority": "ca.crt"} | cluster
    return json.dumps(
        {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": cluster}],
            "users": [{"name": "u", "user": user}],
        }
    )


def _tar_of(files: dict[str, bytes]) -> bytes:
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(content), 0o755
            tar.addfile(member, io.BytesIO(content))
    return archive.getvalue()


def _pause_image(busybox: bytes) -> bytes:
    """The image that holds each pod's namespaces, as `docker save` would write it."""
    layer = _tar_of({"busybox": busybox})
    digest = "sha256:" + hashlib.sha256(layer).hexdigest()
    config = {
        "architecture": "amd64",
        "os": "linux",
        "config": {"Entrypoint": ["/busybox", "sleep", "1000000"]},
        "rootfs": {"type": "layers", "diff_ids": [digest]},
    }
    manifest = [{"Config": "config.json", "Layers": ["layer.tar"]}]
    return _tar_of(
        {
            "layer.tar": layer,
            "config.json": json.dumps(config).encode(),
            "manifest.json": json.dumps(manifest).encode(),
        }
    )


@contextmanager
def _own_network() -> Iterator[None]:
    """Moves this thread, and so the threads and processes that it starts, off the host's network."""
    libc = ctypes.CDLL(None)
    with open("/proc/thread-self/ns/net") as original:
        assert libc.unshare(CLONE_NEWNET) == 0
        try:
            for command in (
                "link set lo up",
                "tuntap add tap0 mode tap",
                f"address add {HOST}/24 dev tap0",
                "link set tap0 up",
                f"route add {PODS} via {GUEST}",
                f"route add {SERVICES} via {GUEST}",
            ):
                subprocess.run(["ip", *command.split()], check=True)
            yield
        finally:
            assert libc.setns(original.fileno(), CLONE_NEWNET) == 0


class KubernetesCluster:
    """`folder` has the certificates, the admin's kubeconfig and each program's log."""

    def __init__(self, build: Path, folder: Path) -> None:
        self.folder = folder
        self._build = build
        self._environment = {
            "PATH": f"{build}/kubernetes/bin:{build}/tools/usr/bin:/usr/bin:/usr/sbin",
            "HOME": str(folder),
            "KUBECONFIG": str(folder / "kubeconfig"),
        }

    def start(self, stack: ExitStack) -> None:
        """`stack` stops the cluster's programs."""
        self._start_registry(stack)
        self._start_control_plane(stack)
        self._start_machine(stack)

    def run(self, *command: str, text: str = "", check: bool = True) -> str:
        """Runs a program such as kubectl or helm as the admin, and returns its output."""
        ran = subprocess.run(
            command,
            cwd=self.folder,
            env=self._environment,
            input=text,
            capture_output=True,
            text=True,
            check=False,
        )
        assert ran.returncode == 0 or not check, ran.stderr
        return ran.stdout

    def create(self, resource: dict[str, Any]) -> None:
        self.run("kubectl", "create", "--filename=-", text=json.dumps(resource))

    def get(self, *arguments: str) -> Any:
        return json.loads(self.run("kubectl", "get", "--output=json", *arguments))

    def secret(self, namespace: str, name: str) -> dict[str, str]:
        data = self.get("-n", namespace, "secret", name)["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    def push(self, source: str, name: str) -> str:
        """Copies an image to the registry, and returns its name there."""
        copy = ["skopeo", "--insecure-policy", "copy", "--dest-tls-verify=false"]
        self.run(*copy, "--retry-times=5", source, f"docker://{REGISTRY}/{name}")
        return f"{REGISTRY}/{name}"

    def sign(self, name: str, subject: str, names: str = "DNS:unused") -> None:
        """Writes NAME.crt and NAME.key."""
        self._make_certificate(
            name,
            f"-subj {subject} -CA ca.crt -CAkey ca.key -addext subjectAltName={names} "
            "-addext basicConstraints=CA:FALSE",
        )

    def _make_certificate(self, name: str, options: str) -> None:
        command = f"openssl req -x509 -newkey rsa:2048 -nodes -keyout {name}.key -out {name}.crt"
        self.run(*command.split(), *options.split())

    @contextmanager
    def _serve(self, command: str, *unsplit: str) -> Iterator[None]:
        argv = [*command.split(), *unsplit]
        with (
            open(self.folder / f"{argv[0]}.log", "w") as log,
            subprocess.Popen(
                argv,
                cwd=self.folder,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            ) as server,
        ):
            try:
                yield
            finally:
                server.kill()

    def _start_control_plane(self, stack: ExitStack) -> None:
        self._make_certificate("ca", "-subj /CN=test")
        self.sign("server", "/CN=server", f"IP:{HOST},IP:10.96.0.1,DNS:kubernetes")
        (self.folder / "tokens").write_text(f"{ADMIN_TOKEN},admin,1,system:masters\n")
        (self.folder / "kubeconfig").write_text(kubeconfig({"token": ADMIN_TOKEN}))
        stack.enter_context(self._serve("etcd --data-dir=etcd"))
        stack.enter_context(
            self._serve(
                f"""kube-apiserver --etcd-servers=http://127.0.0.1:2379 --advertise-address={HOST}
                --service-cluster-ip-range={SERVICES} --allow-privileged --authorization-mode=RBAC
                --tls-cert-file=server.crt --tls-private-key-file=server.key --client-ca-file=ca.crt
                --token-auth-file=tokens --service-account-issuer=https://kubernetes
                --service-account-key-file=server.crt --service-account-signing-key-file=server.key
                --kubelet-client-certificate=server.crt --kubelet-client-key=server.key
                --kubelet-preferred-address-types=InternalIP --watch-cache=false
                --etcd-compaction-interval=0"""
            )
        )
        eventually(lambda: self.run("kubectl", "get", "--raw=/readyz", check=False))
        common = "--kubeconfig=kubeconfig --leader-elect=false --secure-port=0"
        stack.enter_context(self._serve(f"kube-scheduler {common}"))
        stack.enter_context(
            self._serve(
                f"""kube-controller-manager {common} --root-ca-file=ca.crt
                --service-account-private-key-file=server.key --flex-volume-plugin-dir=plugins"""
            )
        )

    def _start_registry(self, stack: ExitStack) -> None:
        config = {
            "version": "0.1",
            "http": {"addr": REGISTRY},
            "storage": {"filesystem": {"rootdirectory": "registry"}},
        }
        (self.folder / "registry.yml").write_text(json.dumps(config))
        stack.enter_context(self._serve("docker-registry serve registry.yml"))

    def _start_machine(self, stack: ExitStack) -> None:
        os.symlink(self._build / "kubernetes/machine", self.folder / "machine")
        busybox = (self.folder / "machine/busybox").read_bytes()
        (self.folder / "pause.tar").write_bytes(_pause_image(busybox))
        self.push("docker-archive:pause.tar", "pause:1")
        files = {
            "etc/containerd/config.toml": CONTAINERD_CONFIG,
            "etc/cni/net.d/pods.conf": json.dumps(POD_NETWORK),
            "etc/kubernetes/kubelet.json": json.dumps(KUBELET_CONFIG),
            "etc/kubernetes/kubeconfig": kubeconfig({"token": ADMIN_TOKEN}),
            "etc/kubernetes/ca.crt": (self.folder / "ca.crt").read_text(),
            "etc/kubernetes/start.sh": START_SCRIPT,
        }
        archive = _tar_of({name: text.encode() for name, text in files.items()})
        (self.folder / "settings.tar").write_bytes(archive)
        overlay = "qemu-img create -f qcow2 -F raw -b machine/disk disk.qcow2"
        self.run(*overlay.split())
        kernel_options = (
            "root=/dev/vda rootfstype=ext4 rw init=/init console=ttyS0 quiet panic=-1"
        )
        stack.enter_context(
            self._serve(
                """qemu-system-x86_64 -accel tcg -cpu Nehalem -smp 2 -m 6G -nodefaults -no-reboot
                -display none -serial stdio -kernel machine/kernel -initrd machine/initramfs
                -drive file=disk.qcow2,if=virtio,cache=unsafe -drive file=settings.tar,if=virtio,format=raw
                -nic tap,ifname=tap0,script=no,downscript=no,model=virtio-net-pci -append""",
                kernel_options + " no_timer_check mitigations=off cryptomgr.notests",
            )
        )
        wait = f"kubectl wait node/{MACHINE} --for=condition=Ready --timeout=10s"
        eventually(lambda: self.run(*wait.split(), check=False))


@contextmanager
def kubernetes_cluster(build: Path, folder: Path) -> Iterator[KubernetesCluster]:
    with _own_network(), ExitStack() as stack:
        cluster = KubernetesCluster(build, folder)
        cluster.start(stack)
        yield cluster
