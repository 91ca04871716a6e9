"""The one way in which a Hub repository is changed. Only a file that we uploaded, and nobody has changed, ever goes.

The record of what we uploaded lies in the repository, so that it follows a run from machine to machine.
"""

import hashlib
import logging
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi
from huggingface_hub.hf_api import RepoFile

from selfpretrain.errors import InputError, RunError
from selfpretrain.records import FORMAT, IDENTITY, read_stored
from selfpretrain.storage import file_digest
from selfpretrain.training.hub.paths import RECIPE, as_json
from selfpretrain.training.hub.retries import with_retries
from selfpretrain.training.runs.folder import SEAL

log = logging.getLogger(__name__)

LEDGER, CARD = "uploaded.json", "README.md"
LARGEST_IN_GIT = 50_000_000  # bytes; the Hub keeps far smaller files in LFS

T = TypeVar("T")
Content = Path | bytes


def possible_ids(content: Content) -> list[str]:
    """The Hub chooses whether a file goes into LFS or into git, and each has its own digests."""
    if isinstance(content, Path) and content.stat().st_size > LARGEST_IN_GIT:
        return [file_digest(content)]
    data = content.read_bytes() if isinstance(content, Path) else content
    blob = b"blob %d\0" % len(data) + data
    return [hashlib.sha256(data).hexdigest(), hashlib.sha1(blob).hexdigest(), hashlib.sha256(blob).hexdigest()]


def id_of(file: RepoFile) -> str:
    return file.lfs.sha256 if file.lfs else file.blob_id


@dataclass
class State:
    """A repository at one commit."""

    commit: str | None
    files: dict[str, RepoFile]
    uploaded: dict[str, list[str]]  # the possible ids of each file, as it went up

    def holds(self, name: str, ids: list[str]) -> bool:
        return name in self.files and id_of(self.files[name]) in ids

    def is_ours(self, name: str) -> bool:
        return self.holds(name, self.uploaded.get(name, []))


class Remote:
    def __init__(self, name: str, revision: str | None, token: str | None) -> None:
        self.name, self.revision, self.api = name, revision, HfApi(token=token)

    def call(self, request: Callable[[], T]) -> T:
        return with_retries(request, self.name)

    def create(self, private: bool) -> None:
        self.name = self.call(lambda: self.api.create_repo(self.name, private=private, exist_ok=True)).repo_id
        if private and not self.call(lambda: self.api.model_info(self.name)).private:
            raise InputError(f"hub_model_id: {self.name} is public. To push there, pass --hub_private_repo false.")
        if self.revision:
            self.call(lambda: self.api.create_branch(self.name, branch=str(self.revision), exist_ok=True))

    def files(self) -> list[str]:
        return self.call(lambda: self.api.list_repo_files(self.name, revision=self.revision))

    def download(self, names: list[str], target: Path) -> None:
        for name in names:
            self.call(partial(self.api.hf_hub_download, self.name, name, revision=self.revision, local_dir=target))

    def upload(self, files: dict[str, Content], message: str, folder: Path) -> None:
        """Returns only once the Hub is seen to hold them. `folder` is the run's, which has their originals."""
        ids = {name: possible_ids(content) for name, content in files.items()}

        def add() -> list[str]:
            state = self.state()
            names = [name for name in files if self.is_to_go_up(state, name, ids[name], folder)]
            state.uploaded |= {name: ids[name] for name in names}
            # Even with nothing new, the request proves that we may write. The client makes no empty commit.
            self.commit(state, [CommitOperationAdd(name, files[name]) for name in names], message)
            return names

        added = self.call(add)
        after = self.call(self.state)
        if lost := [name for name in added if not after.holds(name, ids[name])]:
            raise RunError(f"{self.name} does not show {lost[0]} as it was uploaded, so nothing older was removed.")

    def is_to_go_up(self, state: State, name: str, ids: list[str], folder: Path) -> bool:
        if state.holds(name, ids):
            return False
        if name not in state.files or state.is_ours(name):
            return True
        # An earlier release uploaded the original, paths and all. A fit's summary lies above its model/.
        originals = [file for file in (folder / name, folder.parent / name) if file.is_file()]
        if name not in state.uploaded and any(state.holds(name, possible_ids(file)) for file in originals):
            return True
        if name == CARD or state.uploaded.get(name) == ids:
            log.info("%s in %s was written or edited by somebody else, and stays as it is.", name, self.name)
            return False
        raise InputError(
            f"hub_model_id: {name} in {self.name} is not as this run left it, and would be replaced. "
            "Delete it there, or choose a new name."
        )

    def delete(self, is_outdated: Callable[[str], bool], message: str) -> None:
        """What replaces the files is on the Hub by now, so a failure costs only storage."""

        def remove() -> set[str]:
            state = self.state()
            names = [name for name in state.files if is_outdated(name) and state.is_ours(name)]
            state.uploaded = {name: ids for name, ids in state.uploaded.items() if name not in names}
            if names:
                self.commit(state, [CommitOperationDelete(name) for name in names], message)
            return {id_of(state.files[name]) for name in names if state.files[name].lfs}

        try:
            if removed := self.call(remove):
                self.call(lambda: self.free(removed))
        except (InputError, RunError) as error:
            log.warning("warning: old checkpoints still take up storage in %s. %s", self.name, error)

    # The methods below make plain requests. Their callers try again, from the reading of the state on.

    def tree(self, revision: str | None) -> dict[str, RepoFile]:
        entries = self.api.list_repo_tree(self.name, recursive=True, revision=revision)
        return {entry.path: entry for entry in entries if isinstance(entry, RepoFile)}

    def stored(self, name: str, commit: str | None) -> dict[str, Any]:
        with tempfile.TemporaryDirectory() as scratch:
            self.api.hf_hub_download(self.name, name, revision=commit, local_dir=scratch)
            try:
                return read_stored(Path(scratch, name)) or {}
            except InputError:
                raise InputError(f"hub_model_id: {name} in {self.name} is not ours. Choose a new name.") from None

    def state(self) -> State:
        commit = self.api.model_info(self.name, revision=self.revision).sha
        files = self.tree(commit)
        if LEDGER in files:
            return State(commit, files, self.stored(LEDGER, commit)["files"])
        return State(commit, files, {name: [id_of(files[name])] for name in self.left_by_release(files, commit)})

    def left_by_release(self, files: dict[str, RepoFile], commit: str | None) -> list[str]:
        """Earlier releases kept no record of their uploads, but a checkpoint's seal lists its files."""
        if IDENTITY not in files or "identity" not in self.stored(IDENTITY, commit):
            return []
        names = [name for name in (IDENTITY, RECIPE) if name in files]
        for seal in [name for name in files if Path(name).match(f"checkpoint-*/{SEAL}")]:
            home = seal.removesuffix(SEAL)
            sizes = {home + name: size for name, size in self.stored(seal, commit)["sizes"].items()}
            names += [seal, *(name for name in sizes if name in files and files[name].size == sizes[name])]
        return names

    def commit(self, state: State, operations: list[Any], message: str) -> None:
        """The Hub refuses it if anybody has committed since `state` was read."""
        ledger = CommitOperationAdd(LEDGER, as_json({"format": FORMAT, "files": state.uploaded}))
        self.api.create_commit(
            self.name, [*operations, ledger], commit_message=message, revision=self.revision, parent_commit=state.commit
        )

    def free(self, removed: set[str]) -> None:
        """A deleted file stays in the history, and takes up the account's storage until it is deleted for good."""
        refs = self.api.list_repo_refs(self.name, include_pull_requests=True)
        # A finetuned model, for one, is the same file as its best checkpoint.
        for ref in (*refs.branches, *refs.tags, *(refs.pull_requests or [])):
            removed = removed - set(map(id_of, self.tree(ref.target_commit).values()))
        unused = [file for file in self.api.list_lfs_files(self.name) if file.file_oid in removed]
        # Rewriting the history would change the commit ids that people may have pinned.
        self.api.permanently_delete_lfs_files(self.name, unused, rewrite_history=False)
