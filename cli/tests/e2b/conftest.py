"""The fixtures of the tests that run E2B's own SDKs against dsec."""

from collections.abc import Iterator
from pathlib import Path

import pytest
from e2b_servers import point_sdk_at, server


@pytest.fixture
def e2b_url(home: Path, source: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[str]:
    """A node that E2B's SDK is pointed at. A mirror stands in for the registry's image `python`."""
    monkeypatch.setenv("DSEC_CONFIG", f"{source}/testdata/examples/harbor/config.toml")
    with server("node serve --e2b") as url:
        point_sdk_at(url, monkeypatch.setenv)
        yield url
