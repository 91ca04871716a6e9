import logging
import os
import socket
import sys
import tempfile
from pathlib import Path

import pytest
from fake_hub import FakeHub
from hypothesis import HealthCheck, settings

HUB, HOME = FakeHub(), tempfile.TemporaryDirectory()

# The Hugging Face libraries read these on import. Two test workers share two cores.
os.environ.update(
    HF_ENDPOINT=HUB.url,
    HF_HOME=HOME.name,
    HF_TOKEN="hf_not_a_real_token",
    HF_HUB_DISABLE_XET="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    HF_UPDATE_DOWNLOAD_COUNTS="0",
    NO_PROXY="127.0.0.1",
    OMP_NUM_THREADS="1",
    TOKENIZERS_PARALLELISM="false",
    CUDA_VISIBLE_DEVICES="",
    GLOO_SOCKET_IFNAME="lo0" if sys.platform == "darwin" else "lo",
    PATH=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
)
for name in ("HF_HUB_OFFLINE", "HF_HUB_CACHE", "HF_DATASETS_CACHE"):
    os.environ.pop(name, None)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def hub(monkeypatch):
    monkeypatch.setattr("selfpretrain.training.hub.retries.RETRY_WAITS", (0, 0))
    monkeypatch.setattr("datasets.config.USE_PARQUET_EXPORT", False)  # it would ask another host
    return HUB


@pytest.fixture
def in_this_process(monkeypatch):
    """A worker would spend longer on its imports than on the runs of a small `fit`."""
    from selfpretrain.config.scripts import load_script

    def run(_, script, *argv, limit=None):
        return load_script(script)(list(map(str, argv)))

    monkeypatch.setattr("selfpretrain.training.runs.worker.Worker.start", lambda _: None)
    monkeypatch.setattr("selfpretrain.training.runs.worker.Worker.load", lambda *_: None)
    monkeypatch.setattr("selfpretrain.training.runs.worker.Worker.run", run)


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch, request):
    """Each test has its own folder and an empty cache. It fails if it tries to reach a host, or the Hub unasked."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SELFPRETRAIN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(logging.getLogger("selfpretrain"), "handlers", [])
    monkeypatch.setattr(logging.getLogger("selfpretrain"), "propagate", True)
    attempts, resolve = [], socket.getaddrinfo

    def loopback_only(host, *rest, **options):
        if host not in ("127.0.0.1", "localhost"):
            attempts.append(host)
            raise OSError("the tests have no network")
        return resolve(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    HUB.reset()
    yield
    assert not attempts and ("hub" in request.fixturenames or not HUB.requests)
