"""These tests drive other projects' software, with its telemetry off. Any that reaches beyond loopback fails."""

import os
import sys
import tempfile

import pytest

# The frameworks read these as they are imported, which is before any fixture runs.
_dspy_cache = tempfile.TemporaryDirectory()
os.environ.update(
    DO_NOT_TRACK="1",
    DSPY_CACHEDIR=_dspy_cache.name,
    HF_HUB_DISABLE_TELEMETRY="1",
    HF_HUB_OFFLINE="1",
    LANGCHAIN_TRACING_V2="false",
    LANGSMITH_TRACING="false",
    LITELLM_LOCAL_MODEL_COST_MAP="True",
    OTEL_SDK_DISABLED="true",
    PYDANTIC_AI_NO_BANNER="1",
    PYDANTIC_AI_NO_VERSION_CHECK="1",
)

_outside = []


def _stay_on_loopback(event, args):
    if event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = args[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(args[1], tuple):
        host = args[1][0]
    else:
        return
    if host is not None and os.fsdecode(host) not in ("localhost", "127.0.0.1", "::1"):
        _outside.append(host)
        raise OSError(f"these tests have no network, so {host} cannot be reached")


sys.addaudithook(_stay_on_loopback)


def pytest_unconfigure():
    _dspy_cache.cleanup()


@pytest.fixture(autouse=True)
def no_network():
    """A library may hide the error from the hook above, so the attempts are checked too."""
    yield
    tried, _outside[:] = _outside[:], []
    assert tried == []
