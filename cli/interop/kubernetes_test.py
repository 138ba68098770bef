"""Runs jobs, and the Helm chart, on the real Kubernetes of kubernetes_cluster.py."""

import json
import os
import random
import re
import secrets
import shutil
import signal
import ssl
import subprocess
import time
import urllib.error
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import pytest
from dsec_jobs import dsec, dsec_json, overrides, write_tasks
from homes import BUILD
from kubernetes_cluster import (
    ADMIN_TOKEN,
    MACHINE,
    REGISTRY,
    eventually,
    kubeconfig,
    kubernetes_cluster,
)
from scripted_model import Answer, scripted_model

IMAGE = f"{REGISTRY}/dsec:latest"
NODES = "--selector=app.kubernetes.io/component=node"
# The machine has two cores, and so room for two such pods.
RESOURCES = {"cpu": "900m", "memory": "2500Mi"}
CLUSTER = f"""
[cluster]
engine = "kubernetes"
sandboxes_per_core = 2
[cluster.kubernetes]
image = "{IMAGE}"
resources = {{ cpu = "{RESOURCES["cpu"]}", memory = "{RESOURCES["memory"]}" }}
"""
STEPS = 6


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    if not (BUILD / "kubernetes/machine").exists():
        pytest.skip("build/kubernetes is missing; scripts/interop installs it")
    with kubernetes_cluster(BUILD, tmp_path_factory.mktemp("kubernetes")) as started:
        started.push(f"oci-archive:{BUILD}/node-image.tar", "dsec:latest")
        # Under emulation, the first pull can take longer than a job waits for a pod.
        run = f"kubectl run pull --image={IMAGE} --restart=Never --command -- dsec --version"
        started.run(*run.split())
        eventually(
            lambda: started.get("pod/pull")["status"]["phase"] == "Succeeded", 1800
        )
        started.run("kubectl", "delete", "pod/pull")
        yield started


class Namespace:
    def __init__(self, cluster):
        self.name = "test-" + secrets.token_hex(4)
        self.cluster = cluster
        cluster.run("kubectl", "create", "namespace", self.name)
        eventually(lambda: self.objects("serviceaccounts"))

    def kubectl(self, *arguments, **options):
        return self.cluster.run("kubectl", "-n", self.name, *arguments, **options)

    def objects(self, *arguments):
        return self.cluster.get("-n", self.name, *arguments)["items"]

    def pods(self, phase):
        pods = self.objects("pods", NODES, f"--field-selector=status.phase={phase}")
        names = (pod["metadata"] for pod in pods)
        return [each["name"] for each in names if "deletionTimestamp" not in each]

    def evict(self, pod):
        path = f"/api/v1/namespaces/{self.name}/pods/{pod}/eviction"
        body = {"apiVersion": "policy/v1", "kind": "Eviction"}
        text = json.dumps(body | {"metadata": {"name": pod}})
        self.kubectl("create", f"--raw={path}", "--filename=-", text=text)

    def await_empty(self):
        eventually(lambda: not self.objects("pods,secrets,jobs"), seconds=200)


@pytest.fixture
def namespace(cluster, home, monkeypatch):
    for variable in ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"):
        monkeypatch.delenv(variable, raising=False)
    made = Namespace(cluster)
    config = json.loads(kubeconfig({"token": ADMIN_TOKEN}))
    config["contexts"][0]["context"]["namespace"] = made.name
    (cluster.folder / made.name).write_text(json.dumps(config))
    monkeypatch.setenv("KUBECONFIG", str(cluster.folder / made.name))
    yield made
    cluster.run("kubectl", "delete", "namespace", made.name, "--timeout=300s")


def write_manifest(tables, tasks=1, cluster=CLUSTER):
    """Its environment has only BusyBox, since sending Debian to an emulated node takes a minute."""
    write_tasks(tasks)
    if not Path("root").exists():
        Path("root/bin").mkdir(parents=True)
        shutil.copy(BUILD / "kubernetes/machine/busybox", "root/bin")
        for program in ("sh", "diff", "ls", "mkdir", "seq", "touch"):
            Path("root/bin", program).symlink_to("busybox")
        Path("env.toml").write_text('name = "small"\nbase.dir = "root"')
    start = (
        'env = "env.toml"\ntasks = { file = "tasks.jsonl", prompt = "Task {{id}}" }\n'
    )
    Path("eval.toml").write_text(start + tables + cluster)


def write_small_job():
    write_manifest(
        'agent = { kind = "script", steps = ["touch made"] }\nverify.run = "ls made"'
    )


@contextmanager
def counting_job(tasks, may_finish, cluster=CLUSTER):
    """A job that passes only if each step takes effect once. Its model waits before the last step."""
    is_over = False

    def script(request):
        step = len(request.tool_results) + 1
        if step == STEPS:
            eventually(lambda: is_over or may_finish())
        if step > STEPS:
            return Answer("Done.")
        return Answer(tool="bash", arguments={"command": f"echo {step} >>log"})

    with scripted_model(script) as model:
        tables = f"""concurrency = 4
            agent = {{ kind = "chat", url = "{model.url}", model = "m" }}
            verify.run = "seq {STEPS} | diff - log"
            """
        write_manifest(tables, tasks, cluster)
        try:
            yield model
        finally:
            is_over = True


@contextmanager
def running(*arguments):
    with subprocess.Popen(["dsec", *arguments]) as runner:
        try:
            yield runner
        finally:
            runner.kill()


def assert_all_passed(tasks):
    assert [each["reward"] for each in dsec_json("results")] == [1] * tasks


def failure_of_job(*assignments):
    write_small_job()
    ran = dsec("run", "eval.toml", *overrides(*assignments))
    assert ran.returncode == 3, ran.stderr
    assert [each["reward"] for each in dsec_json("results")] in ([], [None])
    return ran.stderr[ran.stderr.rindex("error: ") :]


def test_a_job_goes_on_when_its_machine_is_drained(namespace):
    drained = []
    with (
        counting_job(4, lambda: drained) as model,
        running("run", "eval.toml", "--set=cluster.max_nodes=2") as runner,
    ):
        eventually(lambda: len(model.requests) == 4 * STEPS)
        first_pods = namespace.pods("Running")
        try:
            namespace.kubectl(
                "drain", MACHINE, "--delete-emptydir-data", "--timeout=100s"
            )
        finally:
            namespace.kubectl("uncordon", MACHINE)
        drained.append(True)
        assert runner.wait() == 0
    assert len(first_pods) == 2
    assert_all_passed(4)
    assert len(model.requests) == 4 * (STEPS + 1)
    log = dsec("logs", "--nodes").stdout
    assert log.count("off its draining node") == 4
    assert "is lost" not in log
    assert any(
        line.startswith(tuple(first_pods)) and "draining for up to 1m50s" in line
        for line in log.splitlines()
    )
    namespace.await_empty()


def test_nothing_is_lost_or_doubled_while_pods_are_evicted_and_killed(namespace):
    """DSEC_CHAOS_KILLS is the number of faults."""
    kills = int(os.environ.get("DSEC_CHAOS_KILLS", "6"))
    chance, struck, tasks = random.Random(1), [], 4 * kills
    # The last rollouts wait, so that the job outlasts the faults.
    with (
        counting_job(
            tasks,
            lambda: len(struck) == kills or len(model.requests) < (tasks - 4) * STEPS,
        ) as model,
        running("run", "eval.toml", "--set=cluster.max_nodes=2") as runner,
    ):
        while len(struck) < kills:
            pod = chance.choice(eventually(lambda: namespace.pods("Running")))
            eventually(lambda pod=pod: f"({pod}) has joined" in dsec("logs").stdout)
            time.sleep(chance.uniform(0, 10))
            if len(struck) % 3 == 0:
                namespace.evict(pod)
            elif len(struck) % 3 == 1:
                namespace.kubectl("delete", "pod", pod, "--grace-period=0", "--force")
            else:  # As when the lease expires during an outage of the API server.
                namespace.kubectl("delete", "jobs", "--all")
                eventually(lambda pod=pod: pod not in namespace.pods("Running"))
            struck.append(pod)
        assert runner.wait() == 0
    assert_all_passed(tasks)
    assert len(model.requests) == tasks * (STEPS + 1)
    assert dsec("audit", "--verify").returncode == 0
    namespace.await_empty()


@pytest.mark.parametrize("privileged", ["false", "true"])
@pytest.mark.parametrize("backend", ["container", "fncall"])
def test_limits_and_users_work_in_a_pod(namespace, backend, privileged):
    steps = [
        "mkdir /own && chown 7:7 /own && chmod 2700 /own && setpriv --reuid=7 touch /own/file",
        "python3 -c 'bytearray(1 << 30)'",
    ]
    write_manifest(
        f"""runtime = {{ backend = "{backend}", memory = "128MiB", cpus = 0.5 }}
        agent = {{ kind = "script", steps = {json.dumps(steps)} }}
        verify.keep = "/own"
        verify.run = "test $(stat -c %u:%g /own/file) = 7:7"
        """
    )
    option = f"--set=cluster.kubernetes.privileged={privileged}"
    summary = dsec_json("run", "eval.toml", "--set=env=python", option)
    assert_all_passed(1)
    assert summary["warnings"] == []
    assert summary["endings"] == {"out_of_memory": 1}


@pytest.mark.parametrize(
    ("privileged", "layers"),
    [("false", "fetched whole"), ("true", "fetched on demand")],
)
def test_pods_use_a_shared_store(namespace, monkeypatch, privileged, layers):
    monkeypatch.setenv("DSEC_STORE", f"oci+http://{REGISTRY}/{namespace.name}")
    keys = (f"privileged={privileged}", "service_account=default")
    settings = overrides(*(f"cluster.kubernetes.{key}" for key in keys))
    evicted = []
    with (
        counting_job(1, lambda: evicted) as model,
        running("run", "eval.toml", *settings) as runner,
    ):
        eventually(lambda: len(model.requests) == STEPS)
        (pod,) = namespace.pods("Running")
        assert layers in namespace.kubectl(
            "exec", pod, "--", "dsec", "doctor", check=False
        )
        namespace.evict(pod)
        eventually(lambda: f"({pod}) has left" in dsec("logs").stdout)
        evicted.append(True)
        assert runner.wait() == 0
    assert_all_passed(1)
    assert "through the gateway" not in dsec("logs").stdout


def test_a_job_goes_on_with_the_pods_that_a_quota_allows(namespace):
    namespace.kubectl("create", "quota", "one", "--hard=pods=1")
    eventually(lambda: namespace.objects("quota")[0]["status"])
    with counting_job(4, lambda: True):
        ran = dsec("run", "eval.toml", "--set=cluster.max_nodes=2")
    assert "exceeded quota" in ran.stderr
    assert_all_passed(4)


def test_no_pod_outlives_a_killed_runner(namespace):
    """The third pod never runs, so only Kubernetes can remove it."""
    settings = ("cluster.max_nodes=3", "concurrency=6", "cluster.orphan_timeout=20s")
    finished = []
    with (
        counting_job(6, lambda: finished),
        running("run", "eval.toml", *overrides(*settings)) as runner,
    ):
        pods = eventually(
            lambda: namespace.pods("Running")[1:] and namespace.pods("Running")
        )
        time.sleep(40)  # Longer than a lease that is not renewed.
        assert namespace.pods("Running") == pods
        assert len(namespace.pods("Pending")) == 1
        runner.kill()
        namespace.await_empty()
        finished.append(True)


def test_an_interrupted_runner_deletes_its_pods_without_waiting_for_their_sandboxes(
    namespace,
):
    with (
        counting_job(1, lambda: False) as model,
        running(
            "run", "eval.toml", "--set=cluster.kubernetes.grace_period=1h"
        ) as runner,
    ):
        eventually(lambda: len(model.requests) == STEPS)
        runner.send_signal(signal.SIGINT)
        runner.wait()
        assert namespace.pods("Running") == []
        namespace.await_empty()
    assert "has left" in dsec("logs").stdout


def test_a_resumed_runner_finds_its_pods(namespace):
    resumed = []
    with counting_job(2, lambda: resumed) as model:
        with running("run", "eval.toml", "--set=cluster.orphan_timeout=20s"):
            eventually(lambda: len(model.requests) == 2 * STEPS)
        pods = namespace.pods("Running")
        with running("resume") as runner:
            time.sleep(40)  # Longer than a lease that is not taken over.
            assert namespace.pods("Running") == pods
            resumed.append(True)
            assert runner.wait() == 0
    assert [each["attempts"] for each in dsec_json("results")] == [1, 1]
    assert_all_passed(2)
    namespace.await_empty()


@pytest.mark.parametrize(
    ("assignment", "reason"),
    [
        (
            "kubernetes.node_selector.pool=none",
            "didn't match Pod's node affinity/selector",
        ),
        ("gpus_per_node=1", "1 Insufficient nvidia.com/gpu"),
        (f"kubernetes.image={REGISTRY}/missing:1", "missing:1: not found"),
        ("kubernetes.image=NOT::VALID", "InvalidImageName"),
        ("kubernetes.env_secrets=missing", 'secret "missing" not found'),
        (
            "kubernetes.extra_pod.spec.volumes=[{name='data', configMap.name='missing'}]",
            'configmap "missing" not found',
        ),
        ("kubernetes.extra_pod.spec.priorty=1", 'unknown field "spec.priorty"'),
        ("kubernetes.resources.memory=8GiB", "quantities must match"),
        ("kubernetes.namespace=missing", 'namespaces "missing" not found'),
        ("kubernetes.extra_container.args=['--wrong']", "--wrong"),
    ],
)
def test_a_pod_that_cannot_run_stops_the_job_with_the_reason(
    namespace, assignment, reason
):
    timeout = "cluster.kubernetes.pending_timeout=20s"
    assert reason in failure_of_job(timeout, f"cluster.{assignment}")
    namespace.await_empty()


def test_a_namespace_that_forbids_the_pods_privileges_stops_the_job(namespace):
    label = "pod-security.kubernetes.io/enforce=baseline"
    namespace.kubectl("label", "namespace", namespace.name, label)
    assert 'violates PodSecurity "baseline' in failure_of_job()
    namespace.await_empty()


def test_the_burst_pool_takes_what_the_main_pool_cannot(namespace):
    write_small_job()
    with open("eval.toml", "a") as manifest:
        manifest.write("""node_selector = { pool = "reserved" }
            [cluster.kubernetes.burst]
            after = "1s"
            node_selector = { pool = "spot" }
            tolerations = [{ key = "spot", operator = "Exists" }]""")
    namespace.kubectl("taint", "node", MACHINE, "spot:NoSchedule")
    try:
        ran = dsec("run", "eval.toml")
    finally:
        namespace.kubectl("taint", "node", MACHINE, "spot-")
    assert "to the burst pool" in ran.stderr
    assert_all_passed(1)


def test_each_kind_of_credentials_is_accepted(namespace, cluster):
    cluster.sign("user", "/CN=user/O=system:masters")
    certificate = {"client-certificate": "user.crt", "client-key": "user.key"}
    pem = [(cluster.folder / name).read_text() for name in certificate.values()]

    def plugin(**status):
        version = "client.authentication.k8s.io/v1"
        printed = {"apiVersion": version, "kind": "ExecCredential", "status": status}
        arguments = ["%s", json.dumps(printed)]
        return {"exec": {"apiVersion": version, "command": "printf", "args": arguments}}

    def failure_as(user, **server):
        Path(os.environ["KUBECONFIG"]).write_text(kubeconfig(user, **server))
        return failure_of_job("cluster.kubernetes.namespace=missing")

    accepted = 'namespaces "missing" not found'
    assert accepted in failure_as(certificate)
    assert accepted in failure_as(plugin(token=ADMIN_TOKEN))
    assert accepted in failure_as(
        plugin(clientCertificateData=pem[0], clientKeyData=pem[1])
    )
    assert accepted in failure_as(certificate, **{"tls-server-name": "kubernetes"})
    assert "target host name" in failure_as(certificate, **{"tls-server-name": "other"})
    assert "certificate problem" in failure_as(
        certificate, **{"certificate-authority": ""}
    )
    assert "Unauthorized" in failure_as({"token": "wrong"})
    assert 'User "guest" cannot list' in failure_as(certificate | {"as": "guest"})


def install_chart(namespace, source, address=None):
    """The cluster has no DNS, so the nodes get the Service's `address` in their /etc/hosts."""
    pods = {"resources": RESOURCES}
    if address:
        alias = {"ip": address, "hostnames": [f"dsec.{namespace.name}.svc"]}
        pods["extra_pod"] = {"spec": {"hostAliases": [alias]}}
    scaling = {"max_nodes": 2, "sandboxes_per_core": 2, "idle_timeout": "20s"}
    values = {
        "image": IMAGE,
        "config": {"cluster": scaling | {"kubernetes": pods}},
        "tls": {"extraAddresses": [address] if address else []},
        "gateway": {"resources": {"requests": {"cpu": "100m"}}},
        "volume": {"size": "1Gi"},
    }
    chart = str(source / "cluster/helm/dsec")
    install = ["helm", "upgrade", "--install", "-n", namespace.name, "dsec", chart]
    namespace.cluster.run(*install, "--values=-", text=json.dumps(values))
    namespace.kubectl("rollout", "status", "statefulset/dsec-gateway", "--timeout=300s")


def status_of_metrics(token):
    request = urllib.request.Request(
        os.environ["DSEC_URL"] + "/metrics",
        headers={"Authorization": f"Bearer {token}"},
    )
    trust = ssl.create_default_context(cafile=os.environ["DSEC_CA"])
    try:
        with urllib.request.urlopen(request, context=trust) as response:
            assert b"nodes_wanted" in response.read()
            return response.status
    except urllib.error.HTTPError as error:
        return error.code


def test_the_chart_installs_a_gateway_that_scales(
    namespace, cluster, source, monkeypatch
):
    on_machine = {"key": "kubernetes.io/hostname", "operator": "Exists"}
    volume = {
        "capacity": {"storage": "1Gi"},
        "accessModes": ["ReadWriteOnce"],
        "local": {"path": "/volume"},
        "nodeAffinity": {
            "required": {"nodeSelectorTerms": [{"matchExpressions": [on_machine]}]}
        },
    }
    kind = {"apiVersion": "v1", "kind": "PersistentVolume"}
    cluster.create(kind | {"metadata": {"name": namespace.name}, "spec": volume})
    # The gateway meets the strictest level of Pod Security. Only the nodes do not.
    level = ["label", "namespace", namespace.name, "--overwrite"]
    namespace.kubectl(*level, "pod-security.kubernetes.io/enforce=restricted")
    install_chart(namespace, source)
    namespace.kubectl(*level, "pod-security.kubernetes.io/enforce=privileged")
    tokens = cluster.secret(namespace.name, "dsec-tokens")
    authority = cluster.secret(namespace.name, "dsec-tls")["ca.crt"]
    address = namespace.objects("services")[0]["spec"]["clusterIP"]
    install_chart(namespace, source, address)
    tls = cluster.secret(namespace.name, "dsec-tls")
    install_chart(namespace, source, address)
    assert cluster.secret(namespace.name, "dsec-tokens") == tokens
    assert cluster.secret(namespace.name, "dsec-tls") == tls

    Path("ca.pem").write_text(authority)
    monkeypatch.setenv("DSEC_URL", f"https://{address}:8700")
    monkeypatch.setenv("DSEC_CA", "ca.pem")
    monkeypatch.setenv("DSEC_TOKEN", tokens["admin"])
    eventually(lambda: dsec("project", "create", "team").returncode == 0)
    assert status_of_metrics(tokens["view"]) == 200
    assert status_of_metrics("wrong") == 401

    restarted = []
    with (
        counting_job(4, lambda: restarted, cluster="") as model,
        running("run", "eval.toml") as runner,
    ):
        eventually(lambda: len(model.requests) == 4 * STEPS)
        pods = namespace.pods("Running")
        namespace.kubectl("delete", "pod", "dsec-gateway-0")
        restarted.append(True)
        assert runner.wait() == 0
    assert_all_passed(4)
    assert [each["attempts"] for each in dsec_json("results")] == [1] * 4
    assert len(pods) == 2
    forward = ["port-forward", "-n", namespace.name, "service/dsec", ":8700"]
    with subprocess.Popen(
        [BUILD / "kubernetes/bin/kubectl", "--cache-dir=cache", *forward],
        stdout=subprocess.PIPE,
        text=True,
    ) as tunnel:
        try:
            port = re.search(r":(\d+)", tunnel.stdout.readline())[1]
            monkeypatch.setenv("DSEC_URL", f"https://localhost:{port}")
            assert "team" in dsec("project", "ls").stdout
        finally:
            tunnel.kill()
    eventually(lambda: not namespace.objects("pods", NODES))
    log = namespace.kubectl(
        "exec", "dsec-gateway-0", "--", "dsec", "cluster", "logs", "--nodes"
    )
    assert "draining, as the gateway asks" in log
    assert "forbidden" not in log
