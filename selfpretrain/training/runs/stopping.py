"""Handle the ways in which a run ends early: a signal, a full disk, and too little memory."""

import contextlib
import errno
import re
import shutil
import signal
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from selfpretrain.errors import NO_SPACE, RunError, writing
from selfpretrain.training.runs import folder as folders

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
NO_MEMORY = re.compile(r"out of memory|can't allocate memory|bad_alloc", re.IGNORECASE)


class StopRequest:
    """Catches SIGTERM and Ctrl-C while it listens, so that the run can save and stop after the current step."""

    def __init__(self) -> None:
        self.since: float | None = None  # the time of the first signal

    def receive(self, number: int, _: Any) -> None:
        # Launchers pass a signal on, so it often comes twice at once. A later Ctrl-C means "now".
        if self.since and number == signal.SIGINT and time.monotonic() - self.since > 2:
            raise KeyboardInterrupt
        self.since = self.since or time.monotonic()

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        on_main_thread = threading.current_thread() is threading.main_thread()
        before = {number: signal.signal(number, self.receive) for number in STOP_SIGNALS if on_main_thread}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)


@contextlib.contextmanager
def stopped_by_sigterm() -> Iterator[None]:
    """Treat SIGTERM as Ctrl-C, so that the workers are stopped and what is done is kept."""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


def ignore_stop_signals(_: int) -> None:
    """Make a loader's worker ignore the signals. Its death would end the run before that has saved."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def last_good(folder: Path) -> str:
    """Return a sentence that names the newest complete checkpoint."""
    whole = [checkpoint for checkpoint in folders.checkpoints(folder) if folders.is_whole(checkpoint)]
    return f"The last good checkpoint is {whole[-1]}." if whole else "There is no checkpoint yet."


@contextlib.contextmanager
def failures_explained(folder: Path, rows_per_pass: Callable[[], int]) -> Iterator[None]:
    """Give one clear message when memory or the disk runs out. torch, safetensors and Arrow each have their own."""
    try:
        with writing(folder):
            yield
    except Exception as error:
        if isinstance(error, MemoryError) or NO_MEMORY.search(str(error)):
            raise RunError(
                f"Out of memory. Lower --per_device_train_batch_size (now {rows_per_pass()}) or "
                f"--per_device_eval_batch_size; the result stays the same. {last_good(folder)}"
            ) from None
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT) or NO_SPACE.search(str(error)):
            raise RunError(
                f"Writing failed, with {shutil.disk_usage(folder).free >> 20:,} MB free for {folder}. Make room on "
                f"the disk, and the same command resumes. {last_good(folder)}"
            ) from None
        raise
