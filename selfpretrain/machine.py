"""What this process has of the machine, how to start quickly on it, and how to fork. Nothing here imports torch."""

import contextlib
import functools
import gc
import os
import sys
import threading
import weakref
from collections.abc import Iterator

LOCKS: "weakref.WeakSet[threading.RLock]" = weakref.WeakSet()  # those that a fork waits for
FORKING = threading.Lock()  # no lock joins them meanwhile
HELD_FOR_FORK: "list[threading.RLock]" = []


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


def hold_locks() -> None:
    """A child has only the thread that forked. Work that another had begun would never end there."""
    FORKING.acquire()
    for lock in list(LOCKS):
        lock.acquire()
        HELD_FOR_FORK.append(lock)


def release_locks() -> None:
    while HELD_FOR_FORK:
        HELD_FOR_FORK.pop().release()
    FORKING.release()


def leave_thread_pools() -> None:
    """A child inherits the pools of OpenMP and the tokenizers without their threads, and would wait for those."""
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)


@functools.cache
def prepare_for_forks() -> None:
    """Call it after importing the libraries. Ours is then the first hook to run, while their locks are still free."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=hold_locks, after_in_parent=release_locks, after_in_child=release_locks)
        os.register_at_fork(after_in_child=leave_thread_pools)


def fork_safe_lock() -> "threading.RLock":
    """A fork waits until it is free."""
    lock = threading.RLock()  # so that the thread that holds it may fork
    with FORKING:
        prepare_for_forks()
        LOCKS.add(lock)
    return lock
