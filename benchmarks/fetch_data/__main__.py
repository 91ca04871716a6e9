"""Fetch the public data sets that the benchmarks read, from the commits on GitHub that sources.yaml names.

python benchmarks/fetch_data --data data --only banking77 agnews

A file that is already there is kept, so the same command resumes. Most sets are for research: mind their licences.
"""

import argparse
import functools
import gzip
import hashlib
import sys
import urllib.request
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path

import conversions
import yaml

GITHUB, TIMEOUT_SECONDS = "https://raw.githubusercontent.com", 60


class FetchError(Exception):
    """A file could not be downloaded, or could not be made from its download."""


@dataclass
class Source:
    """A source says where one file comes from. The head of sources.yaml explains the fields."""

    commit: str
    path: str
    also: str | None = None
    make: str | None = None
    sha256: str | None = None

    def urls(self, host: str) -> list[str]:
        return [f"{host.rstrip('/')}/{place}" for place in (f"{self.commit}/{self.path}", self.also) if place]


def read_sources() -> dict[str, Source]:
    """Return the source of each file, by the file's path in the data folder."""
    table = yaml.safe_load(Path(__file__).with_name("sources.yaml").read_text(encoding="utf-8"))
    return {name: Source(commit, **fields) for commit, files in table.items() for name, fields in files.items()}


@functools.lru_cache(maxsize=2)  # a training file and its test file may be made from the same downloads
def download(url: str) -> bytes:
    try:
        with urllib.request.urlopen(url, timeout=TIMEOUT_SECONDS) as response:
            return response.read()
    except (OSError, HTTPException, ValueError) as error:
        raise FetchError(f"cannot download {url} ({error})") from None


def content_of(source: Source, host: str) -> bytes:
    """Download a source, and convert it if it names a conversion."""
    downloads = [download(url) for url in source.urls(host)]
    if not source.make:
        return downloads[0]
    try:
        return getattr(conversions, source.make)(*downloads).encode()
    except conversions.WRONG_FORM as error:
        raise FetchError(f"{source.urls(host)[0]} is not in the expected form ({error})") from None


def save(file: Path, content: bytes) -> None:
    """Write a file whole or not at all, and compress it if its name asks for that."""
    partial = file.with_name(f".{file.name}.partial")
    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        partial.write_bytes(gzip.compress(content, mtime=0) if file.suffix == ".gz" else content)
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)


def fetch(file: Path, source: Source, host: str) -> tuple[bool, str]:
    """Fetch a file unless it is there. Return whether all is well with it, and a report."""
    state = "already there" if file.exists() else "fetched"
    try:
        if not file.exists():
            save(file, content_of(source, host))
        found = hashlib.sha256(file.read_bytes()).hexdigest()
    except (FetchError, OSError) as error:
        return False, f"NOT FETCHED: {error}"
    if not source.sha256:
        return True, f"{state}; derived anew, so scores on it will differ a little from the docs'"
    if found != source.sha256:
        return False, f"{state}, but DIFFERS from the docs' data: its SHA-256 is {found}, not {source.sha256}"
    return True, f"{state}; the same data as in the docs"


def main(argv: list[str] | None = None) -> None:
    sources = read_sources()
    folders = sorted({Path(name).parent.name for name in sources})
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default="data", help="the folder to fill")
    parser.add_argument("--only", nargs="+", choices=folders, default=folders, metavar="FOLDER", help="of: %(choices)s")
    parser.add_argument("--mirror", default=GITHUB, metavar="URL", help="what to ask in place of %(default)s")
    options = parser.parse_args(argv)
    failed = []
    for name in sorted(name for name in sources if Path(name).parent.name in options.only):
        is_well, report = fetch(options.data / name, sources[name], options.mirror)
        print(f"{name}: {report}", flush=True)
        failed += [] if is_well else [name]
    if failed:
        sys.exit(f"Missing or different: {', '.join(failed)}. Another run fetches only the files that are not there.")


if __name__ == "__main__":
    main()
