"""The package's errors, and how a command turns them into an exit status: 2 for bad input, 1 for anything else."""

import atexit
import contextlib
import difflib
import errno
import gc
import logging
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator

from selfpretrain.progress import keep_bars_out_of_logs
from selfpretrain_runtime.errors import InputError as InputError

# torch, safetensors, tokenizers and Arrow each report a full disk in their own way.
NO_SPACE = re.compile(r"No space left|quota exceeded|File too large|file write failed|unexpected pos", re.IGNORECASE)
NOT_WRITABLE = (errno.EROFS, errno.EACCES, errno.EPERM, errno.ENOTDIR, errno.EEXIST)


class RunError(RuntimeError):
    """A failure that is not the input's fault, and is understood well enough to need no traceback."""


class CollapseError(RunError):
    """Training diverged or learnt nothing. A lower learning rate usually cures it."""


@contextlib.contextmanager
def writing(place: object, advice: str = "") -> Iterator[None]:
    """Turn a full disk or a refused write into an error that names `place`, and ends with `advice`.

    The libraries' own errors often do not say which file they were writing.
    """
    try:
        yield
    except (InputError, RunError):
        raise
    except Exception as error:
        if found := NO_SPACE.search(str(error)):
            raise RunError(
                f"Cannot write {place} ({found[0]}). Make room on the disk, and try again.{advice}"
            ) from None
        if isinstance(error, OSError) and error.errno in NOT_WRITABLE:
            raise InputError(f"Cannot use {error.filename or place} ({error.strerror}).{advice}") from None
        raise


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return ` Did you mean X?` for the known word that is closest to a misspelt one, or an empty string."""
    close = difflib.get_close_matches(word, list(known), n=1)
    return f" Did you mean {close[0]}?" if close else ""


def log_to_stderr() -> None:
    """Send the package's log to stderr. In distributed training, ranks other than 0 log only errors."""
    log = logging.getLogger("selfpretrain")
    if not log.handlers:
        log.addHandler(logging.StreamHandler())
        log.propagate = False
    log.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)


def exit_status(main: Callable[[], object]) -> int:
    """Run a command's `main` and return its exit status. An expected error is printed as one line."""
    log_to_stderr()
    keep_bars_out_of_logs()
    atexit.register(gc.freeze)  # saves the second that Python would spend at exit on collecting torch's objects
    try:
        with writing("the output"):
            main()
    except (InputError, RunError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("error: interrupted", file=sys.stderr)
        return 1
    except BrokenPipeError:  # the output was piped into a program that stopped reading, such as `head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    return 0
