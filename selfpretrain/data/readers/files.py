"""From the names that a user gives to streams of bytes and text."""

import codecs
import glob
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, cast

from selfpretrain.errors import InputError

MAX_LINE = 50_000_000  # characters
CODE_PAGES = [*(f"cp{number}" for number in range(1250, 1259)), "cp874", "cp932", "cp949", "gb18030", "big5"]
SAMPLE_BYTES, NEARLY_AS_LIKELY = 100_000, 0.8
NOT_DATA = re.compile(r"(readme|licen[sc]e)(\..*)?|(~\$|[._]).*", re.IGNORECASE)


def expand(names: list[str]) -> list[Path]:
    """Each name is a file, a folder of files or a glob."""
    found: list[Path] = []
    for name in names:
        path = Path(name).expanduser()
        if path.is_dir():
            paths = [p for p in path.rglob("*") if not is_clutter(p.relative_to(path))]
        else:
            paths = [path] if path.exists() else [Path(match) for match in glob.glob(str(path), recursive=True)]
        if not (files := sorted(p for p in paths if p.is_file())):
            raise InputError(f"{name}: no such file.")
        found += files
    return list(dict.fromkeys(found))


def is_clutter(relative: Path) -> bool:
    return any(NOT_DATA.fullmatch(part) for part in relative.parts)


def suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def open_bytes(path: Path) -> IO[bytes]:
    try:
        with path.open("rb") as file:
            compressed = file.read(2) == b"\x1f\x8b"
        return cast(IO[bytes], gzip.open(path)) if compressed else path.open("rb")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None


def blocks(path: Path) -> Iterator[bytes]:
    with open_bytes(path) as file:
        try:
            while block := file.read(1 << 20):
                yield block
        except (EOFError, gzip.BadGzipFile, zlib.error):
            raise InputError(f"{path}: the gzip data is damaged or cut short.") from None


def check_western(path: Path, sample: bytes) -> None:
    """Every Windows code page decodes nearly any bytes, so only the language can tell Polish from garbled French."""
    import chardet

    guesses = chardet.detect_all(sample, ignore_threshold=True, include_encodings=CODE_PAGES)
    text, best = sample.decode("cp1252", "replace"), guesses[0]
    likely = [own["encoding"] for own in guesses if own["confidence"] >= NEARLY_AS_LIKELY * best["confidence"]]
    if not any(name and sample.decode(name, "replace") == text for name in likely):
        guess = f" It may be {best['encoding']}." * bool(best["encoding"])
        raise InputError(f"{path}: not UTF-8 or Windows-1252 text. If it is text, pass --encoding.{guess}")


def find_encoding(path: Path) -> str:
    """UTF-8, or what a byte-order mark says. Western text with other bytes and no UTF-8 at all is Windows-1252."""
    decoder, sample, unbroken = codecs.getincrementaldecoder("utf-8")("ignore"), b"", 0
    for number, block in enumerate(blocks(path)):
        unbroken = 0 if b"\n" in block or b"\r" in block else unbroken + len(block)
        if unbroken > MAX_LINE:  # so that it is refused without being read to its end
            break
        if number == 0 and block.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return "utf-16"
        if not decoder.decode(block).isascii():
            return "utf-8-sig"
        if not block.isascii() and len(sample) < SAMPLE_BYTES:
            sample += b"\n".join(line for line in block.splitlines() if not line.isascii())
    if not sample:
        return "utf-8-sig"
    check_western(path, sample[:SAMPLE_BYTES])
    return "cp1252"


def known_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise InputError(f"--encoding: {name} is not a known text encoding.") from None
    return name


def lines(path: Path, encoding: str, limit: int = MAX_LINE, exact: bool = False) -> Iterator[str]:
    """Lines with any kind of line end turned into a newline, or with `exact`, as they were written."""
    number, newline = 0, "" if exact else None
    # Bad bytes are let through, so that the line that holds them can be named.
    with io.TextIOWrapper(open_bytes(path), known_encoding(encoding), "surrogateescape", newline) as file:
        try:
            while line := file.readline(limit):
                number += 1
                if len(line) == limit:
                    raise InputError(f"{path}, line {number}: longer than the limit of {limit:,} characters.")
                if not line.isascii():
                    line.encode()
                if number == 1 or not exact:
                    line = line.removeprefix("\ufeff")  # files joined with `cat` keep their marks
                yield line
        except UnicodeError:
            name = encoding.removesuffix("-sig")
            raise InputError(f"{path}, line {max(number, 1)}: not {name} text. Name it with --encoding.") from None
        except (EOFError, gzip.BadGzipFile, zlib.error):
            raise InputError(f"{path}, line {number + 1}: the gzip data is damaged or cut short.") from None
