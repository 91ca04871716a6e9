"""A run's repository on the Hub, and its uploads. Only the files that folder.py lists ever leave the machine."""

import json
import logging
import os
import shutil
import tempfile
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi

from selfpretrain.errors import InputError, RunError
from selfpretrain.recipe.schema import Asked
from selfpretrain.recipe.script_code import is_same_code
from selfpretrain.runs import folder as folders
from selfpretrain.runs.hub_faults import with_retries

log = logging.getLogger(__name__)

T = TypeVar("T")


class Repository:
    def __init__(self, settings: Asked, folder: Path) -> None:
        self.folder, self.api = folder, HfApi(token=settings.hub_token)
        self.name = settings.hub_model_id or folder.resolve().name
        self.revision, self.private = settings.hub_revision, settings.hub_private_repo
        self.strategy = settings.hub_strategy

    def call(self, request: Callable[[], T]) -> T:
        return with_retries(request, self.name)

    def files(self) -> list[str]:
        return self.call(lambda: self.api.list_repo_files(self.name, revision=self.revision))

    def download(self, names: list[str], target: Path) -> None:
        for name in names:
            self.call(partial(self.api.hf_hub_download, self.name, name, revision=self.revision, local_dir=target))

    def commit(self, files: dict[str, Path], deleted: list[str], message: str) -> None:
        def request() -> None:
            operations: list[Any] = [CommitOperationAdd(name, path) for name, path in files.items()]
            operations += [CommitOperationDelete(name) for name in deleted]
            self.api.create_commit(self.name, operations, commit_message=message, revision=self.revision)

        replaced = self.large_files(self.revision, among=deleted) if deleted else set()
        self.call(request)
        try:
            self.free(replaced)
        except (InputError, RunError) as error:
            log.warning("warning: old checkpoints still take up storage in %s. %s", self.name, error)

    def large_files(self, revision: str | None, among: list[str] | None = None) -> set[str]:
        """The digests under which the Hub stores a revision's weights."""
        tree: list[Any] = self.call(lambda: list(self.api.list_repo_tree(self.name, recursive=True, revision=revision)))
        large = [entry for entry in tree if getattr(entry, "lfs", None)]
        return {entry.lfs.sha256 for entry in large if among is None or entry.path in among}

    def free(self, replaced: set[str]) -> None:
        """A deleted file stays in the history, and takes up the account's storage until it is deleted for good."""
        if not replaced:
            return
        refs = self.call(lambda: self.api.list_repo_refs(self.name))
        for ref in (*refs.branches, *refs.tags):  # a finetuned model, for one, is the same file as its best checkpoint
            replaced = replaced - self.large_files(ref.name)
        stored = self.call(lambda: list(self.api.list_lfs_files(self.name)))
        unused = [file for file in stored if file.file_oid in replaced]
        # Rewriting the history would change the commit ids that people may have pinned.
        self.call(lambda: self.api.permanently_delete_lfs_files(self.name, unused, rewrite_history=False))

    def claim(self) -> None:
        """Make the repository if need be, refuse one that holds anything else, and prove that it can be written."""
        self.name = self.call(
            lambda: self.api.create_repo(self.name, private=self.private is not False, exist_ok=True)
        ).repo_id
        if self.private is not False and not self.call(lambda: self.api.model_info(self.name)).private:
            raise InputError(f"hub_model_id: {self.name} is public. To push there, pass --hub_private_repo false.")
        if self.revision:
            self.call(lambda: self.api.create_branch(self.name, branch=str(self.revision), exist_ok=True))
        files = self.files()
        # A run that never got as far as its first checkpoint has left nothing to lose.
        if set(files) - {".gitattributes", "README.md", folders.IDENTITY, "recipe.yaml"}:
            with tempfile.TemporaryDirectory() as scratch:
                self.download([folders.IDENTITY] * (folders.IDENTITY in files), Path(scratch))
                theirs = folders.read_stored(Path(scratch, folders.IDENTITY)) or {}
            ours = json.loads((self.folder / folders.IDENTITY).read_bytes())
            other_code = "code" in ours and "code" in theirs and not is_same_code(ours["code"], theirs["code"])
            if theirs.get("identity") != ours["identity"] or other_code:
                raise InputError(f"hub_model_id: {self.name} holds another model. Choose a new name.")
        self.commit({name: self.folder / name for name in (folders.IDENTITY, "recipe.yaml")}, [], "Add the recipe")

    def restore(self) -> None:
        """Fetch what the Hub has and this folder lacks: the finished model, or else newer checkpoints."""
        files = self.files()
        if folders.RESULT in files:
            wanted = [
                name for name in files if folders.is_shared(name) and name not in (folders.IDENTITY, "recipe.yaml")
            ]
        else:
            newest = max(map(folders.step_of, folders.checkpoints(self.folder)), default=-1)
            theirs = {name: folders.step_of(Path(name).parts[0]) for name in files if name.startswith("checkpoint-")}
            ahead = max(theirs.values(), default=-1) > newest
            wanted = [name for name in theirs if ahead and not (self.folder / Path(name).parts[0]).exists()]
        if not wanted:
            return
        log.info("Fetching the run from %s.", self.name)
        scratch = self.folder / ".download"
        self.download(wanted, scratch)
        # Whatever marks a thing as whole moves last, and older checkpoints before newer ones.
        last = (folders.RESULT, folders.SEAL)
        for name in sorted(wanted, key=lambda name: (Path(name).name in last, len(name), name)):
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (scratch / name).replace(self.folder / name)
        shutil.rmtree(scratch)

    def push_checkpoints(self, checkpoints: list[Path]) -> None:
        """Make the Hub hold these checkpoints, in one commit, so that it never has half of one."""
        there, names = self.files(), [checkpoint.name for checkpoint in checkpoints]
        files = {
            f"{checkpoint.name}/{name}": checkpoint / name
            for checkpoint in checkpoints
            if f"{checkpoint.name}/{folders.SEAL}" not in there
            for name in (*folders.checkpoint_files(checkpoint), folders.SEAL)
        }
        if files:
            self.commit(files, self.outdated(there, names), f"Add {names[-1]}")

    def outdated(self, files: list[str], kept: list[str]) -> list[str]:
        if self.strategy == "all_checkpoints":
            return []
        return [name for name in files if name.startswith("checkpoint-") and Path(name).parts[0] not in kept]

    def push_model(self, extra: dict[str, Path] | None = None) -> None:
        names = [path.relative_to(self.folder).as_posix() for path in self.folder.rglob("*") if path.is_file()]
        files = {name: self.folder / name for name in names if folders.is_shared(name)}
        self.commit(files | (extra or {}), self.outdated(self.files(), []), "Add the finished model")
        log.info("Pushed to %s/%s", self.api.endpoint, self.name)


def push_run(folder: Path, settings: Asked) -> None:
    """The finished model, or else the checkpoints that a resume needs."""
    repository = Repository(settings, folder)
    finished, checkpoints = (folder / folders.RESULT).is_file(), folders.needed_to_resume(folder)
    if not finished and not checkpoints:
        raise InputError(f"{folder} has no model and no checkpoint yet.")
    repository.claim()
    if finished:
        repository.push_model()
    else:
        repository.push_checkpoints(checkpoints)
        log.info("Pushed %s to %s. The run is not finished.", checkpoints[-1].name, repository.name)


SECONDS_BETWEEN = 1800  # a RoBERTa-base checkpoint is 1.5 GB, and a run saves 100 of them


def link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)


class Uploads:
    """One upload at a time. If training outruns it, the checkpoints in between are passed over."""

    def __init__(self, repository: Repository) -> None:
        self.repository, self.staging = repository, repository.folder / ".upload"
        self.waiting: list[Path] = []
        self.next_due = 0.0
        self.lock = threading.Lock()
        self.thread: threading.Thread | None = None
        shutil.rmtree(self.staging, ignore_errors=True)

    def add_newest(self, stopping: bool) -> None:
        """Hard links keep the files alive for the upload after the run has deleted its own."""
        strategy = self.repository.strategy
        too_soon = strategy == "checkpoint" and not stopping and time.monotonic() < self.next_due
        if strategy == "end" or too_soon:
            return
        self.next_due = time.monotonic() + SECONDS_BETWEEN
        checkpoints = folders.needed_to_resume(self.repository.folder)
        stage = self.staging / checkpoints[-1].name
        for checkpoint in checkpoints:
            shutil.copytree(checkpoint, stage / checkpoint.name, copy_function=link_or_copy)
        with self.lock:
            while self.waiting and self.repository.strategy != "all_checkpoints":
                shutil.rmtree(self.waiting.pop())
            self.waiting.append(stage)
            if self.thread is None:
                self.thread = threading.Thread(target=self.work, daemon=True)
                self.thread.start()

    def work(self) -> None:
        while True:
            with self.lock:
                if not self.waiting:
                    self.thread = None
                    return
                stage = self.waiting.pop(0)
            try:
                self.repository.push_checkpoints(folders.checkpoints(stage))
            except Exception as error:  # whatever happens to an upload, the run goes on
                self.next_due = 0
                log.warning("warning: %s was not uploaded; the next one will be tried. %s", stage.name, error)
            shutil.rmtree(stage, ignore_errors=True)

    def wait(self) -> None:
        if thread := self.thread:
            thread.join()
        shutil.rmtree(self.staging, ignore_errors=True)
