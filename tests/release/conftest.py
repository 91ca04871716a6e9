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
from samples import MAKERS, multitask_recipe, topic_rows, write

# What each release builds: its commit
RELEASES = {
    "runs": "8d255abe58da9976d385aaa239bc7a2ba31404e6",
    "blends": "a3849e83d28c93b671a894c4e6b6f32337d68ce9",
    "exports": "19812d58760a6c37e57c1abab3068211fb4262c0",
}
TESTS = Path(__file__).parents[1]


def write_data():
    for script, make in MAKERS.items():
        write(f"{script}.jsonl", make(60))
        write(f"{script}-test.jsonl", make(9, seed=1))
    multitask_recipe(60)
    write(
        "labels.jsonl", [row | {"label": [row["label"], "any"][: 1 + len(row["text"]) % 2]} for row in topic_rows(60)]
    )
    write("more.txt", "".join(row["text"] + "\n" for row in topic_rows(80, seed=7)))


def code_of(commit, folder):
    """Unpack a commit into a folder, or skip the test if the clone lacks it."""
    archive = subprocess.run(["git", "-C", TESTS.parent, "archive", commit], capture_output=True, check=False)
    if archive.returncode:
        pytest.skip(f"these tests need a clone whose history has {commit[:7]}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return folder


def build(what, folder):
    """Run release_jobs.py against a release's code."""
    environment = os.environ | {"PYTHONPATH": str(code_of(RELEASES[what], folder / "code"))}
    (folder / "stored").mkdir()
    with contextlib.chdir(folder / "stored"):
        write_data()
        subprocess.run([sys.executable, TESTS / "release_jobs.py", what], env=environment, check=True)


def fill_with(what, tmp_path_factory):
    """Copy what a release has built into the test's folder, with its recipes naming the copied files."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / what
    with FileLock(f"{folder}.lock"):
        if not (folder / "stored").is_dir():
            build(what, folder)
    shutil.copytree(folder / "stored", ".", symlinks=True, dirs_exist_ok=True)
    for recipe in Path().rglob("recipe.yaml"):
        recipe.write_text(recipe.read_text().replace(str(folder / "stored"), os.getcwd()))


@pytest.fixture
def release(isolated, tmp_path_factory):
    """Fill the test's folder with the runs, the study and the fit of the first release."""
    fill_with("runs", tmp_path_factory)


@pytest.fixture
def blends(isolated, in_this_process, tmp_path_factory):
    """Fill it with the fits of the second release."""
    fill_with("blends", tmp_path_factory)


@pytest.fixture
def exports(isolated, in_this_process, tmp_path_factory):
    """Fill it with the fits and the export of the third release."""
    fill_with("exports", tmp_path_factory)
