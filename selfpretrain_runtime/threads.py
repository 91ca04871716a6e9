"""Count the cores that this process may use, and check `--threads`."""

import functools

from selfpretrain_runtime.errors import InputError


@functools.cache
def cores() -> int:
    """Return the cores that this process may use, by its affinity and its container's CPU quota."""
    import joblib

    return int(joblib.cpu_count())


def check_threads(threads: int | None) -> None:
    if threads is not None and (not isinstance(threads, int) or threads < 1):
        raise InputError(f"--threads must be a whole number above 0, not {threads}.")
