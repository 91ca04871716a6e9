"""A run's repository on the Hub, and its uploads. Only the files that folder.py lists ever leave the machine."""

import json
import logging
import os
import re
import shutil
import tempfile
import threading
import time
from functools import partial
from pathlib import Path

from selfpretrain.config.schema import TrainerSettings
from selfpretrain.config.script_code import is_same_code
from selfpretrain.errors import InputError
from selfpretrain.records import IDENTITY, RESULT, read_stored
from selfpretrain.training.hub import card
from selfpretrain.training.hub.paths import RECIPE, Scrubber, as_json
from selfpretrain.training.hub.remote import LEDGER, Content, Remote
from selfpretrain.training.runs import folder as folders
from selfpretrain.training.runs.jobs import COMMITS

log = logging.getLogger(__name__)

IN_CHECKPOINT = re.compile(rf"checkpoint-\d+/({folders.CHECKPOINT_FILE.pattern}|{re.escape(folders.SEAL)})")


def step_in(name: str) -> int:
    return folders.step_of(name.partition("/")[0])


def sealed_steps(files: list[str]) -> set[int]:
    return {step_in(name) for name in files if IN_CHECKPOINT.fullmatch(name) and name.endswith(folders.SEAL)}


def default_name(folder: Path) -> str:
    """Every fit has a `model/` and a `pretrain/`, so their own names say nothing."""
    folder = folder.resolve()
    is_in_a_fit = (folder.parent / "plan.json").is_file()
    return f"{folder.parent.name}-{folder.name}" if is_in_a_fit else folder.name


class Repository:
    def __init__(self, settings: TrainerSettings, folder: Path) -> None:
        self.folder, self.strategy, self.private = folder, settings.hub_strategy, settings.hub_private_repo
        self.remote = Remote(settings.hub_model_id or default_name(folder), settings.hub_revision, settings.hub_token)

    @property
    def scrubber(self) -> Scrubber:
        return Scrubber([self.folder])

    def check_same_run(self, files: list[str]) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            self.remote.download([IDENTITY] * (IDENTITY in files), Path(scratch))
            theirs = read_stored(Path(scratch, IDENTITY)) or {}
        ours = json.loads((self.folder / IDENTITY).read_bytes())
        other_code = "code" in ours and "code" in theirs and not is_same_code(ours["code"], theirs["code"])
        if COMMITS not in theirs.get("identity", {}):  # older runs did not record them
            ours["identity"].pop(COMMITS, None)
        if theirs.get("identity") not in (ours["identity"], self.scrubber.record(ours["identity"])) or other_code:
            raise InputError(f"hub_model_id: {self.remote.name} holds another model. Choose a new name.")

    def claim(self) -> None:
        """Make the repository if need be, refuse one that holds anything else, and prove that it can be written."""
        self.remote.create(private=self.private is not False)
        files = self.remote.files()
        # A run that never got as far as its first checkpoint has left nothing to lose.
        if set(files) - {".gitattributes", card.FILE, IDENTITY, RECIPE, LEDGER}:
            self.check_same_run(files)
        recipe = {name: self.scrubber.copy_of(self.folder / name) for name in (IDENTITY, RECIPE)}
        self.remote.upload(recipe, "Add the recipe", self.folder)

    def restore(self) -> None:
        """Fetch what the Hub has and this folder lacks: the finished model, or else newer checkpoints."""
        files = self.remote.files()
        if RESULT in files:
            wanted = [name for name in files if folders.is_shared(name) and name not in (IDENTITY, RECIPE)]
        else:
            ours, theirs = set(map(folders.step_of, folders.checkpoints(self.folder))), sealed_steps(files)
            lacking = theirs - ours if max(theirs, default=-1) > max(ours, default=-1) else set()
            wanted = [name for name in files if IN_CHECKPOINT.fullmatch(name) and step_in(name) in lacking]
        if not wanted:
            return
        log.info("Fetching the run from %s.", self.remote.name)
        scratch = self.folder / ".download"
        self.remote.download(wanted, scratch)
        # Whatever marks a thing as whole moves last, and older checkpoints before newer ones.
        last = (RESULT, folders.SEAL)
        for name in sorted(wanted, key=lambda name: (Path(name).name in last, len(name), name)):
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (scratch / name).replace(self.folder / name)
        shutil.rmtree(scratch)

    def copy_of_checkpoint(self, checkpoint: Path) -> dict[str, Content]:
        """Taking paths out changes the sizes of files, so it is sealed anew."""
        copy_of = self.scrubber.copy_of
        files = {name: copy_of(checkpoint / name) for name in folders.checkpoint_files(checkpoint)}
        sizes = {name: len(own) if isinstance(own, bytes) else own.stat().st_size for name, own in files.items()}
        files[folders.SEAL] = as_json(json.loads((checkpoint / folders.SEAL).read_bytes()) | {"sizes": sizes})
        return {f"{checkpoint.name}/{name}": content for name, content in files.items()}

    def push_checkpoints(self, checkpoints: list[Path]) -> None:
        """In one commit, so that the Hub never has half of one."""
        files: dict[str, Content] = {}
        for checkpoint in checkpoints:
            files |= self.copy_of_checkpoint(checkpoint)
        self.remote.upload(files, f"Add {checkpoints[-1].name}", self.folder)
        steps = set(map(folders.step_of, checkpoints))
        if max(steps) >= max(sealed_steps(self.remote.files())):  # another machine may be further on
            self.drop_checkpoints(kept=steps)

    def drop_checkpoints(self, kept: set[int]) -> None:
        if self.strategy != "all_checkpoints":
            self.remote.delete(partial(is_outdated, kept=kept), "Remove older checkpoints")

    def model_files(self, scrubber: Scrubber) -> dict[str, Content]:
        names = [path.relative_to(self.folder).as_posix() for path in self.folder.rglob("*") if path.is_file()]
        files = {name: scrubber.copy_of(self.folder / name) for name in names if folders.is_shared(name)}
        if card.FILE in files:
            files[card.FILE] = card.card_for_hub(self.folder, scrubber, self.remote.name, self.remote.revision).encode()
        return files

    def push_model(self, files: dict[str, Content] | None = None) -> None:
        self.remote.upload(files or self.model_files(self.scrubber), "Add the finished model", self.folder)
        self.drop_checkpoints(kept=set())
        log.info("Pushed to %s/%s", self.remote.api.endpoint, self.remote.name)


def is_outdated(name: str, kept: set[int]) -> bool:
    return bool(IN_CHECKPOINT.fullmatch(name)) and step_in(name) not in kept


def push_run(folder: Path, settings: TrainerSettings) -> None:
    """The finished model, or else the checkpoints that a resume needs."""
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
