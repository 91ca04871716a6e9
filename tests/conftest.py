import logging
import os
import socket
import sys
from pathlib import Path

# Before any Hugging Face import. Two test workers share two cores, and DeepSpeed looks for ninja on PATH.
os.environ.update(OMP_NUM_THREADS="1", TOKENIZERS_PARALLELISM="false", CUDA_VISIBLE_DEVICES="")
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test has its own folder and an empty cache, and fails if it so much as tries to reach another host."""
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
    yield
    assert not attempts
