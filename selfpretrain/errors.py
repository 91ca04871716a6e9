"""How commands fail: status 2 for the user's input, 1 for anything else."""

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
    """A failure that is understood well enough to need no traceback."""


class CollapseError(RunError):
    """Training diverged or learns nothing, which a lower learning rate usually cures."""


@contextlib.contextmanager
def writing(place: object, advice: str = "") -> Iterator[None]:
    """A failed write does not name its file, so `place` does."""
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
    close = difflib.get_close_matches(word, list(known), n=1)
    return f" Did you mean {close[0]}?" if close else ""


def log_to_stderr() -> None:
    log = logging.getLogger("selfpretrain")
    if not log.handlers:
        log.addHandler(logging.StreamHandler())
        log.propagate = False
    log.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)


def exit_status(main: Callable[[], object]) -> int:
    log_to_stderr()
    keep_bars_out_of_logs()
    atexit.register(gc.freeze)  # or Python would spend a second on its way out, looking for garbage in torch
    try:
        with writing("the output"):
            main()
    except (InputError, RunError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("error: interrupted", file=sys.stderr)
        return 1
    except BrokenPipeError:  # piped into `head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    return 0
