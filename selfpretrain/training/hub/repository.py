"""Upload a run's checkpoints and its finished model to the Hub, and download them to resume.

Only the files on the allow-lists of `runs/folder.py` leave the machine, and `paths.py` takes local paths out of them.
"""

import json
import logging
import os
import re
import shutil
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from selfpretrain.config.schema import TrainerSettings
from selfpretrain.config.script_code import is_same_code
from selfpretrain.errors import InputError, RunError
from selfpretrain.records import IDENTITY, RESULT
from selfpretrain.training.hub import card
from selfpretrain.training.hub.paths import RECIPE, Scrubber, as_json
from selfpretrain.training.hub.remote import MANIFEST, Content, FileFilter, Remote
from selfpretrain.training.hub.retries import with_retries
from selfpretrain.training.runs import folder as folders
from selfpretrain.training.runs.identity import COMMITS

log = logging.getLogger(__name__)

IN_CHECKPOINT = re.compile(rf"checkpoint-\d+/({folders.CHECKPOINT_FILE.pattern}|{re.escape(folders.SEAL)})")
SECONDS_BETWEEN_UPLOADS = 1800  # a RoBERTa-base checkpoint is 1.5 GB, and a run saves 100 of them
T = TypeVar("T")


def step_in(name: str) -> int:
    """Return 500 for `checkpoint-500/optimizer.pt`."""
    return folders.step_of(name.partition("/")[0])


def complete_steps(names: list[str]) -> set[int]:
    """Return the steps of the checkpoints that are marked as complete among these file names."""
    return {step_in(name) for name in names if IN_CHECKPOINT.fullmatch(name) and name.endswith(folders.SEAL)}


def replaced_checkpoints(new_steps: set[int], names: list[str]) -> list[str]:
    """Return the files that the checkpoints of `new_steps` make needless. The finished model passes an empty set."""
    if new_steps and max(complete_steps(names), default=-1) > max(new_steps):
        return []  # another machine is further on
    return [name for name in names if IN_CHECKPOINT.fullmatch(name) and step_in(name) not in new_steps]


def default_name(folder: Path) -> str:
    """Name a repository after the run's folder, and after its fit too, since every fit has a `model/`."""
    folder = folder.resolve()
    is_in_a_fit = (folder.parent / "plan.json").is_file()
    return f"{folder.parent.name}-{folder.name}" if is_in_a_fit else folder.name


class Repository:
    """The Hub repository of the run in `folder`. Call `claim` before anything else."""

    def __init__(self, settings: TrainerSettings, folder: Path) -> None:
        self.folder, self.strategy, self.private = folder, settings.hub_strategy, settings.hub_private_repo
        self.remote = Remote(settings.hub_model_id or default_name(folder), settings.hub_revision, settings.hub_token)

    @property
    def scrubber(self) -> Scrubber:
        return Scrubber([self.folder])

    def retrying(self, request: Callable[..., T], *args: Any, **kwargs: Any) -> T:
        return with_retries(partial(request, *args, **kwargs), self.remote.name)

    def file_names(self) -> list[str]:
        return list(self.retrying(self.remote.list_files, self.remote.revision))

    def upload(self, files: dict[str, Content], message: str, outdated: FileFilter | None = None) -> None:
        """Add `files` and delete the `outdated` ones in one commit, so that the Hub always has a whole checkpoint."""
        if self.strategy == "all_checkpoints":
            outdated = None
        if deleted := self.retrying(self.remote.commit, files, message, self.folder, outdated):
            try:
                self.retrying(self.remote.free_storage, deleted)
            except (InputError, RunError) as error:
                log.warning("warning: old checkpoints still take up storage in %s. %s", self.remote.name, error)

    def check_same_run(self, names: list[str]) -> None:
        """Refuse a repository whose run.json is missing, or is that of other settings, data or code."""
        remote = self.retrying(self.remote.read_record, IDENTITY, self.remote.revision) if IDENTITY in names else {}
        local = json.loads((self.folder / IDENTITY).read_bytes())
        if COMMITS not in remote.get("identity", {}):  # older runs did not record them
            local["identity"].pop(COMMITS, None)
        same_identity = remote.get("identity") in (local["identity"], self.scrubber.record(local["identity"]))
        other_code = "code" in local and "code" in remote and not is_same_code(local["code"], remote["code"])
        if other_code or not same_identity:
            raise InputError(f"hub_model_id: {self.remote.name} holds another model. Choose a new name.")

    def claim(self) -> None:
        """Create the repository if need be, refuse one that holds anything else, and prove that it can be written."""
        self.retrying(self.remote.create, private=self.private is not False)
        names = self.file_names()
        # A run that never got as far as its first checkpoint has left nothing to lose.
        if set(names) - {".gitattributes", card.FILE, IDENTITY, RECIPE, MANIFEST}:
            self.check_same_run(names)
        self.upload({name: self.scrubber.copy_of(self.folder / name) for name in (IDENTITY, RECIPE)}, "Add the recipe")

    def restore(self) -> None:
        """Download what the Hub has and this folder lacks: the finished model, or else newer checkpoints."""
        names = self.file_names()
        if RESULT in names:
            wanted = [name for name in names if folders.is_shared(name) and name not in (IDENTITY, RECIPE)]
        else:
            local, remote = set(map(folders.step_of, folders.checkpoints(self.folder))), complete_steps(names)
            missing = remote - local if max(remote, default=-1) > max(local, default=-1) else set()
            wanted = [name for name in names if IN_CHECKPOINT.fullmatch(name) and step_in(name) in missing]
        if not wanted:
            return
        log.info("Fetching the run from %s.", self.remote.name)
        scratch = self.folder / ".download"
        for name in wanted:
            self.retrying(
                self.remote.api.hf_hub_download,
                self.remote.name,
                name,
                revision=self.remote.revision,
                local_dir=scratch,
            )
        # The files that mark a run or a checkpoint as complete move last, and older checkpoints before newer ones.
        markers = (RESULT, folders.SEAL)
        for name in sorted(wanted, key=lambda name: (Path(name).name in markers, len(name), name)):
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (scratch / name).replace(self.folder / name)
        shutil.rmtree(scratch)

    def checkpoint_files(self, checkpoint: Path) -> dict[str, Content]:
        """Return a checkpoint's files without local paths. That changes their sizes, so its list of them is redone."""
        scrubber = self.scrubber
        files = {name: scrubber.copy_of(checkpoint / name) for name in folders.checkpoint_files(checkpoint)}
        sizes = {name: len(file) if isinstance(file, bytes) else file.stat().st_size for name, file in files.items()}
        files[folders.SEAL] = as_json(json.loads((checkpoint / folders.SEAL).read_bytes()) | {"sizes": sizes})
        return {f"{checkpoint.name}/{name}": content for name, content in files.items()}

    def push_checkpoints(self, checkpoints: list[Path]) -> None:
        """Upload these checkpoints in place of the older ones."""
        files: dict[str, Content] = {}
        for checkpoint in checkpoints:
            files |= self.checkpoint_files(checkpoint)
        steps = set(map(folders.step_of, checkpoints))
        self.upload(files, f"Add {checkpoints[-1].name}", partial(replaced_checkpoints, steps))

    def model_files(self, scrubber: Scrubber) -> dict[str, Content]:
        """Return the finished run's allow-listed files without local paths, and its card as the Hub should show it."""
        names = [path.relative_to(self.folder).as_posix() for path in self.folder.rglob("*") if path.is_file()]
        files = {name: scrubber.copy_of(self.folder / name) for name in names if folders.is_shared(name)}
        if card.FILE in files:
            files[card.FILE] = card.card_for_hub(self.folder, scrubber, self.remote.name, self.remote.revision).encode()
        return files

    def push_model(self, files: dict[str, Content] | None = None) -> None:
        """Upload the finished model in place of its checkpoints. A fit passes its own `files`."""
        files = files or self.model_files(self.scrubber)
        self.upload(files, "Add the finished model", partial(replaced_checkpoints, set()))
        log.info("Pushed to %s/%s", self.remote.api.endpoint, self.remote.name)


def push_run(folder: Path, settings: TrainerSettings) -> None:
    """Upload a run's finished model, or else the checkpoints that resuming needs."""
    repository = Repository(settings, folder)
    finished, checkpoints = (folder / RESULT).is_file(), folders.needed_to_resume(folder)
    if not finished and not checkpoints:
        raise InputError(f"{folder} has no model and no checkpoint yet.")
    repository.claim()
    if finished:
        repository.push_model()
    else:
        repository.push_checkpoints(checkpoints)
        log.info("Pushed %s to %s. The run is not finished.", checkpoints[-1].name, repository.remote.name)


def link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)


class Uploads:
    """Uploads checkpoints one at a time, in a background thread. If training outruns it, some are skipped."""

    def __init__(self, repository: Repository) -> None:
        self.repository, self.staging = repository, repository.folder / ".upload"
        self.waiting: list[Path] = []
        self.next_due = 0.0  # by time.monotonic()
        self.lock = threading.Lock()
        self.thread: threading.Thread | None = None
        shutil.rmtree(self.staging, ignore_errors=True)

    def add_newest(self, stopping: bool) -> None:
        """Queue the newest checkpoint, if `hub_strategy` wants it. Hard links keep it after the run deletes its own."""
        strategy = self.repository.strategy
        too_soon = strategy == "checkpoint" and not stopping and time.monotonic() < self.next_due
        if strategy == "end" or too_soon:
            return
        self.next_due = time.monotonic() + SECONDS_BETWEEN_UPLOADS
        checkpoints = folders.needed_to_resume(self.repository.folder)
        staged = self.staging / checkpoints[-1].name
        for checkpoint in checkpoints:
            shutil.copytree(checkpoint, staged / checkpoint.name, copy_function=link_or_copy)
        with self.lock:
            while self.waiting and strategy != "all_checkpoints":
                shutil.rmtree(self.waiting.pop())
            self.waiting.append(staged)
            if self.thread is None:
                self.thread = threading.Thread(target=self.upload_waiting, daemon=True)
                self.thread.start()

    def upload_waiting(self) -> None:
        while True:
            with self.lock:
                if not self.waiting:
                    self.thread = None
                    return
                staged = self.waiting.pop(0)
            try:
                self.repository.push_checkpoints(folders.checkpoints(staged))
            except Exception as error:  # whatever happens to an upload, the run goes on
                self.next_due = 0
                log.warning("warning: %s was not uploaded; the next one will be tried. %s", staged.name, error)
            shutil.rmtree(staged, ignore_errors=True)

    def wait(self) -> None:
        """Block until the queue is empty."""
        if thread := self.thread:
            thread.join()
        shutil.rmtree(self.staging, ignore_errors=True)
