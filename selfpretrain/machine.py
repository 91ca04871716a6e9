"""Helpers for the process itself: importing torch quickly, and forking safely. Nothing here imports torch."""

import contextlib
import functools
import gc
import os
import sys
import threading
import time
import weakref
from collections.abc import Iterator

LOCKS: "weakref.WeakSet[threading.RLock]" = weakref.WeakSet()  # the locks that a fork waits for
FORKING = threading.Lock()  # held during a fork, so that no lock is added to LOCKS meanwhile
HELD_FOR_FORK: "list[threading.RLock]" = []
# A thread that has just finished predicting may be about to exit, and the math libraries take locks as it does.
SECONDS_TO_SETTLE = 0.1


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Pause the garbage collector around slow imports.

    Importing torch makes a million objects and no garbage, and the collector would walk them again and again.
    """
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.unfreeze()  # this leaves every object in the oldest generation, which is seldom collected
        if was_on:
            gc.enable()


def hold_locks() -> None:
    """Before a fork, wait for every fork-safe lock and take it.

    A child has only the thread that forked, so a lock that another thread held would never be released there.
    """
    FORKING.acquire()
    for lock in list(LOCKS):
        if not lock.acquire(blocking=False):
            lock.acquire()
            time.sleep(SECONDS_TO_SETTLE)
        HELD_FOR_FORK.append(lock)


def release_locks() -> None:
    """After a fork, release the locks that `hold_locks` took."""
    while HELD_FOR_FORK:
        HELD_FOR_FORK.pop().release()
    FORKING.release()


def disable_thread_pools() -> None:
    """Make a forked child single-threaded.

    It inherits the thread pools of OpenMP and the tokenizers without their threads, and would wait for those forever.
    """
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)


@functools.cache
def prepare_for_forks() -> None:
    """Register the hooks that make it safe to fork a process that has loaded a model.

    Call it after importing the libraries. Our hook is then the first to run, while their own locks are still free.
    """
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=hold_locks, after_in_parent=release_locks, after_in_child=release_locks)
        os.register_at_fork(after_in_child=disable_thread_pools)


def fork_safe_lock() -> "threading.RLock":
    """Return a lock that a fork waits for, so that no child starts in the middle of the work that it protects."""
    lock = threading.RLock()  # reentrant, so that the thread that holds it may fork
    with FORKING:
        prepare_for_forks()
        LOCKS.add(lock)
    return lock
