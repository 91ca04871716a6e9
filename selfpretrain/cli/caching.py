"""`selfpretrain cache`: show and clear the cache.

Clearing leaves `written/`, which holds no text, and says which output files a command may replace.
"""

import contextlib
import shutil
from pathlib import Path

from filelock import FileLock, Timeout

from selfpretrain.cli.parser import Parser
from selfpretrain.errors import writing
from selfpretrain.storage import CACHE_KINDS, cache_entries, cache_root, make_cache_private


def megabytes(folders: list[Path]) -> float:
    files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    return sum(file.stat().st_size for file in files) / 1e6


def remove_entry(entry: Path) -> None:
    """Delete a cache entry, or raise Timeout if a job is building it.

    It is renamed first, so that a kill cannot leave half an entry that looks complete.
    """
    partial, lock = entry.with_suffix(".partial"), entry.with_suffix(".lock")
    with FileLock(lock, timeout=0):
        if partial.is_dir():
            shutil.rmtree(partial)
        if entry.is_dir():
            shutil.rmtree(entry.rename(partial))
    lock.unlink(missing_ok=True)


def clear(kind: str) -> None:
    """Delete the cache's entries of one kind."""
    for entry in sorted({path.with_suffix("") for path in cache_entries(kind)}):
        try:
            remove_entry(entry)
        except Timeout:
            print(f"A job is building {entry}, so it stays.")
    with contextlib.suppress(OSError):  # it is not there, or it holds something else too
        (cache_root() / kind).rmdir()


def show() -> None:
    """Print the number and size of the cache's entries, in all and by kind."""
    by_kind = {kind: [entry for entry in cache_entries(kind) if entry.is_dir()] for kind in CACHE_KINDS}
    everything = [entry for entries in by_kind.values() for entry in entries]
    print(f"{cache_root()} holds {len(everything):,} entries, {megabytes(everything):,.1f} MB.")
    for kind, entries in by_kind.items():
        if entries:
            print(f"  {kind:14}{len(entries):6,}{megabytes(entries):12,.1f} MB")


def cache(argv: list[str]) -> None:
    about = "Show the cache, which holds copies of your text. The variable SELFPRETRAIN_CACHE moves it."
    parser = Parser("cache", "[--clear]", about)
    parser.add_argument("--clear", action="store_true", help="delete what is cached; do so when no job is running")
    options = parser.parse_args(argv)
    with writing(cache_root()):
        make_cache_private()
        if options.clear:
            for kind in CACHE_KINDS:
                clear(kind)
        show()
