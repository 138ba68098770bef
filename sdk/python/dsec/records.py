"""What requests take and give. Durations are seconds, and sizes are bytes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

KiB = 1 << 10
MiB = 1 << 20
GiB = 1 << 30

Backend = str
"""Such as "container", "fncall", "microvm" or "vm". `NodeInfo.backends` has those on offer."""
Exit = Literal["returned", "signaled", "timed_out", "out_of_memory", "not_started"]
Status = Literal["passed", "failed", "error", "pending"]


@dataclass(frozen=True, kw_only=True)
class Runtime:
    """How a sandbox runs, as in a spec's [runtime]. What is None falls to the image."""

    backend: Backend | None = None
    workdir: str | None = None
    user: str | None = None
    env: Mapping[str, str] | None = None
    shell: Sequence[str] | None = None
    cpus: float | None = None
    memory: int | None = None
    disk: int | None = None
    pids: int | None = None
    idle_timeout: float | None = None
    qos: Literal["best-effort", "latency-sensitive"] | None = None
    network: str | Sequence[str] | None = None
    """Either "none", "public", or what to allow, such as ["pypi", "*.example.org"]."""
    preload: Sequence[str] | None = None
    entrypoint: bool | None = None
    dax: bool | None = None
    guest: bool | None = None
    gpus: int | None = None
    gpu_mode: Literal["exclusive", "shared"] | None = None


@dataclass(frozen=True)
class Network:
    mode: Literal["none", "public", "allowlist", "host"]
    allow: list[str]


@dataclass(frozen=True, kw_only=True)
class NetworkMembership:
    """A place in a private network, whose members reach each other's TCP ports by name."""

    service_of: str | None = None
    """The id of the sandbox that started the network, or None to start one."""
    names: Sequence[str] = ()
    segments: Sequence[str] = ("default",)
    """Two members see each other only if they have a segment in common."""
    host_name: str | None = None


@dataclass(frozen=True)
class Capability:
    """A limit or guard, and how far the host provides it."""

    name: str
    status: Literal["ok", "partial", "missing"]
    detail: str


@dataclass(frozen=True)
class NodeInfo:
    id: str
    name: str
    version: str
    pid: int
    cores: int
    sandboxes: int
    backends: list[Backend]
    capabilities: list[Capability]
    gateway: bool = False
    """Whether it is a gateway, which describes all its nodes as one."""
    gpus: int = 0


@dataclass(frozen=True)
class Lifetime:
    """The sandbox stops, or `pauses`, this many seconds after it started or last resumed."""

    limit: float
    pauses: bool = False


@dataclass(frozen=True)
class PortAddress:
    """Where an HTTP or WebSocket client reaches a server in a sandbox."""

    url: str
    """It ends with a slash, which stands for the server's root."""
    headers: dict[str, str] = field(repr=False)
    """They hold the token that opens this sandbox's ports, and nothing else."""
    unix_socket: str | None = None
    """If it is set, `url` is served on this socket, as a node without an address does."""


@dataclass(frozen=True)
class SandboxInfo:
    id: str
    node: str
    image: str
    digest: str
    backend: Backend
    state: Literal["running", "paused", "crashed", "lost"]
    created: float
    idle_timeout: float
    network: Network
    labels: dict[str, str]
    warnings: list[Capability]
    project: str = ""
    cpus: float = 0
    memory: int = 0
    private_folders: list[str] = field(default_factory=list)
    disk: int = 0
    user: str = ""
    workdir: str = ""
    lifetime: Lifetime | None = None
    expires: float | None = None
    public_ports: bool = False
    gpus: int = 0


@dataclass(frozen=True)
class Incident:
    """What the node saw a sandbox attempt, such as a connection that it refused."""

    kind: str
    subject: str
    detail: str
    routine: bool
    count: int
    tag: int = 0


@dataclass(frozen=True)
class Output:
    """One stream's bytes. Unless some were omitted, all are in `head`."""

    head: bytes
    omitted: int
    tail: bytes

    def __bytes__(self) -> bytes:
        gap = b"\n[... %d bytes omitted ...]\n" % self.omitted if self.omitted else b""
        return self.head + gap + self.tail

    def __str__(self) -> str:
        return bytes(self).decode(errors="replace")


@dataclass(frozen=True)
class Usage:
    wall: float
    """The seconds that the command took, without `starved` and without pauses."""
    cpu: float
    starved: float
    """The seconds of waiting for a core or for the node, which no timeout counts."""


@dataclass(frozen=True)
class ExecResult:
    exit: Exit
    code: int
    """As a shell reports it: the status, 128 plus a signal, or 124 after a timeout."""
    out: Output = field(metadata={"key": "stdout"})
    err: Output = field(metadata={"key": "stderr"})
    usage: Usage
    session_ended: bool
    incidents: list[Incident]

    @property
    def ok(self) -> bool:
        return self.exit == "returned" and self.code == 0

    @property
    def stdout(self) -> str:
        return str(self.out)

    @property
    def stderr(self) -> str:
        return str(self.err)


@dataclass(frozen=True)
class Chunk:
    """What a process wrote since the last chunk. Its last one has the result."""

    stdout: bytes
    stderr: bytes
    result: ExecResult | None


@dataclass(frozen=True, kw_only=True)
class HealthCheck:
    argv: Sequence[str] = ()
    """Empty if the check is turned off."""
    interval: float = 30
    timeout: float = 30
    start_period: float = 0
    retries: int = 3


@dataclass(frozen=True)
class Received:
    ended: bool
    result: ExecResult
    """Until the process has ended, only its output has a meaning."""
    offset: int | None = None


@dataclass(frozen=True)
class EntrypointStarted:
    process: int
    """The number for `Sandbox.process`, or 0 if there was nothing to run."""
    so_far: Received
    health_check: HealthCheck | None = None
    """The image's."""


@dataclass(frozen=True)
class CallResult:
    result: ExecResult
    files: dict[str, bytes]
    too_large: list[str]
    warnings: list[Capability]


@dataclass(frozen=True)
class FileInfo:
    kind: Literal["file", "folder", "link", "other"]
    mode: int
    size: int
    target: str
    names: list[str]
    """What a folder holds."""


@dataclass(frozen=True)
class Change:
    path: str
    change: Literal["added", "modified", "deleted"]


@dataclass(frozen=True)
class ChangedFile:
    path: bytes
    change: Literal["added", "modified", "deleted"]
    is_link: bool
    packaged: bool
    hides: str
    diff: bytes


@dataclass(frozen=True)
class Snapshot:
    """What a sandbox holds beyond its image: enough to start another, processes aside."""

    baseline: list[str]
    changes: list[str]
    sessions: dict[str, str]
    tags: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Paused:
    released: int
    held: int


@dataclass(frozen=True)
class Packed:
    name: str
    digest: str
    size: int


@dataclass(frozen=True)
class Screenshot:
    png: bytes = field(repr=False)
    width: int
    height: int


@dataclass(frozen=True)
class RelayedCall:
    """An HTTP request that a program in a sandbox made of port 31415 on its own loopback."""

    call: int
    method: str
    target: str
    body: bytes
    headers: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Finding:
    rule: str
    severity: str
    evidence: str
    step: int | None = None


@dataclass(frozen=True, kw_only=True)
class Outcome:
    status: Status
    reward: float | None = None
    """None unless it was graded. A fault of dsec's is never a reward of 0."""
    raw_reward: float | None = None
    ending: str | None = None
    verdict: str | None = None
    error: str | None = None
    detail: str = ""
    findings: list[Finding] = field(default_factory=list)
    rewards: dict[str, float] = field(default_factory=dict)
    """The members of the verifier's reward.json."""


@dataclass(frozen=True, kw_only=True)
class RolloutResult(Outcome):
    rollout: str
    task: str
    sample: int
    attempts: int
    steps: int
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    cached_tokens: int | None = None
    reasoning_tokens: int | None = None
    cost: float | None = None
    seconds: float | None = None
    node: str | None = None
    key: str | None = None
    metadata: Any = None
    group: str | None = None
    parent: str | None = None
    fork_step: int | None = None
    agent: str = ""
    model: str | None = None
    params: Any = None
    cursor: int = 0
    """Pass it to `Job.results` as `after`, to go on with the next result."""


@dataclass(frozen=True, kw_only=True)
class Summary:
    job: str
    name: str
    state: Literal["running", "interrupted", "cancelled", "finished"]
    tasks: int
    rollouts: int
    passed: int
    failed: int
    errors: int
    pending: int
    flagged: int
    mean_reward: float | None = None
    mean_reward_with_errors: float | None = None
    """The mean if each error counts as 0."""
    mean_rewards: dict[str, float] = field(default_factory=dict)
    endings: dict[str, int] = field(default_factory=dict)
    """How many rollouts had each ending but "done"."""
    pass_at_k: dict[str, float]
    seconds: float
    warnings: list[str]
    agent: str = ""
    model: str | None = None
    params: Any = None


@dataclass(frozen=True)
class HostedJob:
    job: str
    tasks: int
    open: int
    """Rollouts without a result."""
    paused: bool


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: str
    """As the model wrote them, JSON or not."""
    id: str = ""


@dataclass(frozen=True)
class Image:
    media_type: str
    data: bytes = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class ToolResult:
    id: str
    """The call's."""
    text: str
    is_error: bool
    images: list[Image] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Step:
    step: int
    """From 1; or 0 if it did not run, because the rollout had ended."""
    command: str
    exit: Exit | None = None
    code: int
    output: str
    ending: str | None = None
    """Set once the rollout can take no more steps, and only awaits its finish."""
    running: bool = False
    """If true, the step has no result yet."""
    tool_calls: list[ToolCall] = field(default_factory=list)
    tool_results: list[ToolResult] = field(default_factory=list)
    text: str | None = None
    reasoning: str | None = None
    prompt_token_ids: list[int] = field(default_factory=list, repr=False)
    """In a rollout's `steps`, only the last has them."""
    completion_token_ids: list[int] = field(default_factory=list, repr=False)
    logprobs: list[float] = field(default_factory=list, repr=False)
    metadata: Any = None


@dataclass(frozen=True, kw_only=True)
class ListedRollout:
    rollout: str
    task: str
    sample: int
    key: str
    group: str | None = None
    metadata: Any = None
    parent: str | None = None
    fork_step: int | None = None
    steps: int
    outcome: Outcome


@dataclass(frozen=True, kw_only=True)
class TrainingRow:
    """One sequence to train on. `token_ids`, `loss_mask` and `logprobs` have the same length."""

    rollout: str
    task: str
    sample: int
    group: str
    reward: float
    status: str
    ending: str | None = None
    flagged: bool
    key: str | None = None
    metadata: Any = None
    part: int
    """Which of its rollout's `parts` rows this is, from 0."""
    parts: int
    steps: list[int]
    token_ids: list[int] = field(repr=False)
    loss_mask: list[int] = field(repr=False)
    logprobs: list[float] | None = field(default=None, repr=False)
