"""The released code comes from git, and builds its folders once. No weights are kept in the repository."""

import contextlib
import io
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from filelock import FileLock
from samples import MAKERS, multitask_recipe, write

RELEASE = "8d255abe58da9976d385aaa239bc7a2ba31404e6"
TESTS = Path(__file__).parents[1]


def write_data():
    for script, make in MAKERS.items():
        write(f"{script}.jsonl", make(60))
        write(f"{script}-test.jsonl", make(9, seed=1))
    multitask_recipe(60)


def build(folder):
    archive = subprocess.run(["git", "-C", TESTS.parent, "archive", RELEASE], capture_output=True, check=False)
    if archive.returncode:
        pytest.skip(f"these tests need a clone whose history has {RELEASE[:7]}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder / "code", filter="data")
    (folder / "stored").mkdir()
    with contextlib.chdir(folder / "stored"):
        write_data()
    environment = os.environ | {"PYTHONPATH": str(folder / "code")}
    subprocess.run([sys.executable, TESTS / "release_jobs.py"], env=environment, cwd=folder / "stored", check=True)


@pytest.fixture
def release(isolated, tmp_path_factory):
    """Fills the test's folder with what the release stored, and returns the folder of the release's own code."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "release"
    with FileLock(f"{folder}.lock"):
        if not (folder / "stored").is_dir():
            build(folder)
    shutil.copytree(folder / "stored", ".", symlinks=True, dirs_exist_ok=True)
    return folder / "code"
