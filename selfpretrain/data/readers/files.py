"""Find the files that a user names, detect their encoding, and read them as bytes or lines. Any may be gzipped."""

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

MAX_LINE = 50_000_000  # characters, so that a file with no line breaks is refused before it fills the memory
# The encodings in which Windows programs save text that is not Unicode.
CODE_PAGES = [*(f"cp{number}" for number in range(1250, 1259)), "cp874", "cp932", "cp949", "gb18030", "big5"]
SAMPLE_BYTES = 100_000  # of lines that are not ASCII, from which chardet guesses the encoding
NEARLY_AS_LIKELY = 0.8  # share of the best guess's confidence, from which another guess is plausible too
# READMEs, licences, hidden files and Office's lock files.
NOT_DATA = re.compile(r"(readme|licen[sc]e)(\..*)?|(~\$|[._]).*", re.IGNORECASE)


def expand(names: list[str]) -> list[Path]:
    """Return the files for some names, each of which is a file, a folder or a glob."""
    found: list[Path] = []
    for name in names:
        path = Path(name).expanduser()
        if path.is_dir():
            paths = [file for file in path.rglob("*") if not is_clutter(file.relative_to(path))]
        else:
            paths = [path] if path.exists() else [Path(match) for match in glob.glob(str(path), recursive=True)]
        if not (files := sorted(file for file in paths if file.is_file())):
            raise InputError(f"{name}: no such file.")
        found += files
    return list(dict.fromkeys(found))


def is_clutter(relative: Path) -> bool:
    return any(NOT_DATA.fullmatch(part) for part in relative.parts)


def suffix(path: Path) -> str:
    """Return a file's extension in lower case, ignoring a final `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def open_bytes(path: Path) -> IO[bytes]:
    """Open a file for reading, and decompress it if its content is gzip."""
    try:
        with path.open("rb") as file:
            compressed = file.read(2) == b"\x1f\x8b"
        return cast(IO[bytes], gzip.open(path)) if compressed else path.open("rb")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None


def blocks(path: Path) -> Iterator[bytes]:
    """Yield a file's decompressed content, a megabyte at a time."""
    with open_bytes(path) as file:
        try:
            while block := file.read(1 << 20):
                yield block
        except (EOFError, gzip.BadGzipFile, zlib.error):
            raise InputError(f"{path}: the gzip data is damaged or cut short.") from None


def check_western(path: Path, sample: bytes) -> None:
    """Ask for `--encoding` unless Windows-1252 is a plausible reading of the sample.

    Every Windows code page decodes nearly any bytes, so only the language can tell Polish from garbled French.
    """
    import chardet

    guesses = chardet.detect_all(sample, ignore_threshold=True, include_encodings=CODE_PAGES)
    text, best = sample.decode("cp1252", "replace"), guesses[0]
    likely = [
        candidate["encoding"]
        for candidate in guesses
        if candidate["confidence"] >= NEARLY_AS_LIKELY * best["confidence"]
    ]
    if not any(name and sample.decode(name, "replace") == text for name in likely):
        guess = f" It may be {best['encoding']}." if best["encoding"] else ""
        raise InputError(f"{path}: not UTF-8 or Windows-1252 text. If it is text, pass --encoding.{guess}")


def find_encoding(path: Path, given: str | None) -> str:
    """Return a text file's encoding: `given` by the user, or else UTF-8, UTF-16 or Windows-1252.

    UTF-16 needs a byte-order mark. One valid multi-byte character makes the file UTF-8, so that a damaged line in it
    is reported and does not garble the others. Only a file that has none, and is not ASCII, goes to chardet.
    """
    if given:
        try:
            "a".encode(given)
        except LookupError:
            raise InputError(f"--encoding: {given} is not a known text encoding.") from None
        return given
    decoder, sample, line_length = codecs.getincrementaldecoder("utf-8")("ignore"), b"", 0
    for number, block in enumerate(blocks(path)):
        line_length = 0 if b"\n" in block or b"\r" in block else line_length + len(block)
        if line_length > MAX_LINE:  # `lines` will refuse the file, so the rest need not be read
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


def lines(path: Path, encoding: str, limit: int = MAX_LINE, exact: bool = False) -> Iterator[str]:
    """Yield a file's lines, each ending in a newline, or with `exact` in the line end that was written."""
    number, newline = 0, "" if exact else None
    # Bad bytes are let through, so that the line that holds them can be named.
    with io.TextIOWrapper(open_bytes(path), encoding, "surrogateescape", newline) as file:
        try:
            while line := file.readline(limit):
                number += 1
                if len(line) == limit:
                    raise InputError(f"{path}, line {number}: longer than the limit of {limit:,} characters.")
                if not line.isascii():
                    line.encode()  # raises if the line had a bad byte
                if number == 1 or not exact:
                    line = line.removeprefix("\ufeff")  # files joined with `cat` keep their byte-order marks
                yield line
        except UnicodeError:
            name = encoding.removesuffix("-sig")
            raise InputError(f"{path}, line {max(number, 1)}: not {name} text. Name it with --encoding.") from None
        except (EOFError, gzip.BadGzipFile, zlib.error):
            raise InputError(f"{path}, line {number + 1}: the gzip data is damaged or cut short.") from None
