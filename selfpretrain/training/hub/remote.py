"""Read and write a Hub repository, without ever replacing or deleting a file that somebody else added or edited.

Every change is one `create_commit`. `upload_folder` does not do here: with hf_xet it splits a folder over several
commits, and it overwrites and deletes by name, whoever wrote the file. To tell our files from other people's, each
commit records the hashes of what we uploaded in `uploaded.json`, which thus follows a run from machine to machine.
"""

import hashlib
import logging
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from huggingface_hub import CommitOperation, CommitOperationAdd, CommitOperationDelete, HfApi
from huggingface_hub.hf_api import RepoFile

from selfpretrain.errors import InputError
from selfpretrain.records import FORMAT, IDENTITY, read_stored
from selfpretrain.storage import file_digest
from selfpretrain.training.hub.paths import RECIPE, as_json
from selfpretrain.training.runs.folder import SEAL

log = logging.getLogger(__name__)

MANIFEST, CARD = "uploaded.json", "README.md"
LARGEST_IN_GIT = 50_000_000  # bytes. A larger file is certain to go into LFS.

Content = Path | bytes
FileFilter = Callable[[list[str]], list[str]]  # picks some of a repository's file names


def possible_hashes(content: Content) -> list[str]:
    """Return every hash that the Hub might list for a file: as an LFS object, or as a git blob of either format."""
    if isinstance(content, Path) and content.stat().st_size > LARGEST_IN_GIT:
        return [file_digest(content)]
    data = content.read_bytes() if isinstance(content, Path) else content
    blob = b"blob %d\0" % len(data) + data
    return [hashlib.sha256(data).hexdigest(), hashlib.sha1(blob).hexdigest(), hashlib.sha256(blob).hexdigest()]


def hub_hash(file: RepoFile) -> str:
    return file.lfs.sha256 if file.lfs else file.blob_id


def is_copy_of_original(file: RepoFile, folder: Path) -> bool:
    """Whether a file on the Hub equals the run's own, paths and all, as releases without a manifest uploaded it."""
    originals = (folder / file.path, folder.parent / file.path)  # a fit's summary lies above its model/
    return any(path.is_file() and hub_hash(file) in possible_hashes(path) for path in originals)


class Remote:
    """One branch of a model repository. Each method is safe to repeat, and callers wrap it in `with_retries`."""

    def __init__(self, name: str, revision: str | None, token: str | None) -> None:
        self.name, self.revision, self.api = name, revision, HfApi(token=token)

    def create(self, private: bool) -> None:
        """Create the repository and the branch if they are missing. Refuse a public one if `private` is set."""
        self.name = self.api.create_repo(self.name, private=private, exist_ok=True).repo_id
        if private and not self.api.model_info(self.name).private:
            raise InputError(f"hub_model_id: {self.name} is public. To push there, pass --hub_private_repo false.")
        if self.revision:
            self.api.create_branch(self.name, branch=self.revision, exist_ok=True)

    def list_files(self, revision: str | None) -> dict[str, RepoFile]:
        entries = self.api.list_repo_tree(self.name, recursive=True, revision=revision)
        return {entry.path: entry for entry in entries if isinstance(entry, RepoFile)}

    def read_record(self, name: str, revision: str | None) -> dict[str, Any]:
        """Download and parse one of our JSON files."""
        with tempfile.TemporaryDirectory() as scratch:
            self.api.hf_hub_download(self.name, name, revision=revision, local_dir=scratch)
            try:
                return read_stored(Path(scratch, name)) or {}
            except InputError:
                raise InputError(
                    f"hub_model_id: {name} in {self.name} is from another program or a newer selfpretrain. "
                    "Choose a new name."
                ) from None

    def read_manifest(self, files: dict[str, RepoFile], commit: str | None) -> dict[str, list[str]]:
        """Return the possible hashes of each file as we uploaded it.

        The first releases wrote no manifest. Their files are the run's records, and those that a checkpoint lists.
        """
        if MANIFEST in files:
            return dict(self.read_record(MANIFEST, commit)["files"])
        if IDENTITY not in files or "identity" not in self.read_record(IDENTITY, commit):
            return {}
        names = [name for name in (IDENTITY, RECIPE) if name in files]
        for seal in [name for name in files if Path(name).match(f"checkpoint-*/{SEAL}")]:
            prefix = seal.removesuffix(SEAL)
            sizes = {prefix + name: size for name, size in self.read_record(seal, commit)["sizes"].items()}
            names += [seal, *(name for name in sizes if name in files and files[name].size == sizes[name])]
        return {name: [hub_hash(files[name])] for name in names}

    def commit(self, files: dict[str, Content], message: str, folder: Path, outdated: FileFilter | None) -> set[str]:
        """Upload `files` and delete our `outdated` ones, all or nothing. Return the hashes of the deleted LFS files.

        `folder` is the run's. The Hub refuses the commit if somebody else commits meanwhile, and a retry starts afresh.
        """
        parent = self.api.model_info(self.name, revision=self.revision).sha
        on_hub = self.list_files(parent)
        manifest = self.read_manifest(on_hub, parent)
        ours = {name for name, file in on_hub.items() if hub_hash(file) in manifest.get(name, [])}

        additions = []
        for name, content in files.items():
            hashes, existing = possible_hashes(content), on_hub.get(name)
            if existing and hub_hash(existing) in hashes:
                continue
            if not existing or name in ours or (name not in manifest and is_copy_of_original(existing, folder)):
                additions.append(CommitOperationAdd(name, content))
                manifest[name] = hashes
            elif name == CARD or manifest.get(name) == hashes:
                log.info("%s in %s was written or edited by somebody else, and stays as it is.", name, self.name)
            else:
                raise InputError(
                    f"hub_model_id: {name} in {self.name} was written or edited by somebody else, and would be "
                    "replaced. Delete it there, or choose a new name."
                )
        deleted = [name for name in outdated(list(on_hub)) if name in ours] if outdated else []
        manifest = {name: hashes for name, hashes in manifest.items() if name not in deleted}
        # Even if nothing is new, offering the manifest proves that we may write. The client makes no empty commit.
        additions.append(CommitOperationAdd(MANIFEST, as_json({"format": FORMAT, "files": manifest})))

        # The client would silently leave out what the repository's .gitignore names, and so commit half a checkpoint.
        self.api.preupload_lfs_files(self.name, additions, revision=self.revision, free_memory=False)
        if ignored := [addition.path_in_repo for addition in additions if addition._should_ignore]:
            raise InputError(f"hub_model_id: the .gitignore of {self.name} excludes {ignored[0]}. Remove that rule.")
        operations: list[CommitOperation] = [*additions, *map(CommitOperationDelete, deleted)]
        self.api.create_commit(
            self.name, operations, commit_message=message, revision=self.revision, parent_commit=parent
        )
        return {hub_hash(on_hub[name]) for name in deleted if on_hub[name].lfs}

    def free_storage(self, hashes: set[str]) -> None:
        """Erase deleted LFS files, which would stay in the history and count against the account's storage.

        A file is spared if any branch, tag or pull request has it. A finetuned model, for one, is its best checkpoint.
        """
        refs = self.api.list_repo_refs(self.name, include_pull_requests=True)
        for ref in (*refs.branches, *refs.tags, *(refs.pull_requests or [])):
            hashes = hashes - set(map(hub_hash, self.list_files(ref.target_commit).values()))
        unused = [file for file in self.api.list_lfs_files(self.name) if file.file_oid in hashes]
        # Rewriting the history would change the commit ids that people may have pinned.
        self.api.permanently_delete_lfs_files(self.name, unused, rewrite_history=False)
