"""What this process has of the machine, and how to start quickly on it. Nothing here imports torch."""

import contextlib
import gc
import os
from collections.abc import Iterator


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Importing torch makes a million objects and no garbage, and the collector would walk them again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.unfreeze()  # which leaves them all in the oldest generation, where it seldom looks
        if was_on:
            gc.enable()
