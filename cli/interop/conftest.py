"""What the tests against other projects' programs share, besides sdk/testing/homes.py."""

from collections.abc import Callable
from pathlib import Path

import pytest
from hosted_job import TOKEN  # type: ignore[import]

# Add the switches of each new program here.
NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "DISABLE_TELEMETRY": "1",
    "HARBOR_TELEMETRY": "0",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "WANDB_MODE": "disabled",
}


@pytest.fixture(autouse=True)
def no_outside_traffic(monkeypatch: pytest.MonkeyPatch) -> None:
    for name, value in NO_TELEMETRY.items():
        monkeypatch.setenv(name, value)
    # The tests' servers are on loopback, and must not be reached through a proxy.
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")


@pytest.fixture
def installed(
    home: Path, build: Path, source: Path, monkeypatch: pytest.MonkeyPatch
) -> Callable[[str], Path]:
    """Finds a program that scripts/interop has installed, such as "harbor/bin/harbor".

    The program gets a HOME without the user's settings or credentials, and a mirror in place of a
    registry.
    """
    monkeypatch.setenv("HOME", str(home.with_name("user")))
    for name in ("CACHE", "CONFIG", "DATA", "STATE"):
        monkeypatch.delenv(f"XDG_{name}_HOME", raising=False)
    monkeypatch.setenv("DSEC_CONFIG", f"{source}/testdata/examples/harbor/config.toml")

    def find(path: str) -> Path:
        if not (build / path).exists():
            pytest.skip(f"build/{path} is missing; scripts/interop installs it")
        return build / path

    return find


@pytest.fixture
def installed_with_torch(
    installed: Callable[[str], Path], monkeypatch: pytest.MonkeyPatch, build: Path
) -> Callable[[str], Path]:
    """As `installed`. The program uses one core, and keeps the models that it downloads in build/."""
    monkeypatch.setenv("HF_HUB_CACHE", str(build / "models"))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("TOKENIZERS_PARALLELISM", "false")
    monkeypatch.setenv("DSEC_TOKEN", TOKEN)
    return installed
