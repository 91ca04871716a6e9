"""Upload checkpoints while training goes on."""

import logging
import os
import shutil
import threading
from pathlib import Path

from selfpretrain.training import folder as folders
from selfpretrain.training.hub import Repository

log = logging.getLogger(__name__)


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
        self.lock = threading.Lock()
        self.thread: threading.Thread | None = None
        shutil.rmtree(self.staging, ignore_errors=True)

    def add_newest(self) -> None:
        """Hard links keep the files alive for the upload after the run has deleted its own."""
        if self.repository.strategy == "end":
            return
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
                log.warning("warning: %s was not uploaded; the next one will be tried. %s", stage.name, error)
            shutil.rmtree(stage, ignore_errors=True)

    def wait(self) -> None:
        if thread := self.thread:
            thread.join()
        shutil.rmtree(self.staging, ignore_errors=True)
