"""Parse one cell as a text, a class name, a list of classes or a number. A cell that makes no sense raises `BadRow`."""

import ast
import json
import math
import re
import unicodedata
from collections.abc import Callable, Iterable
from typing import Any

import regex

from selfpretrain.tasks.tables.table import BadRow, is_blank, mended
from selfpretrain_runtime.encoding import Example as Example

Remark = Callable[[str], None]  # notes something about the current row, such as a repair, in the table's `Report`

MAX_CLASSES = 10_000  # a column with more different values is probably not the label
LARGEST_NUMBER = 1e18  # its square still fits a 32-bit float
BINARY = ("0", "1", "true", "false")
TRUE = ("1", "true")

INTEGER = re.compile(r"[-+]?\d+")
NUMBER = re.compile(r"[-+]?(\d[\d.,]*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)  # with either decimal mark
ZERO_DECIMALS = re.compile(r"(-?(?:0|[1-9]\d*))[.,]0+")  # such as 3.0
ROUND_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}[.,]000")  # such as 3,000, which could be three or three thousand
THOUSANDS = {  # for each decimal mark, a number whose thousands are separated by the other mark
    ".": re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}
# A number, perhaps with a comparison sign, a currency or a per cent sign. Other units may differ from row to row, and
# so cannot simply be dropped.
MARKED_NUMBER = regex.compile(
    r"[<>≤≥~≈]?=?\s*(?P<sign>-?)(?:[A-Z]{0,3}\p{Sc})?\s*(?P<number>[-+]?(?:[\d.,]|(?<=\d) (?=\d{3}))*\d)\s*[%\p{Sc}]?"
)
QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")  # a string literal


def decoded(cell: Any) -> Any:
    """Decode a cell that holds bytes, which is how some Parquet writers store text."""
    try:
        return cell.decode() if isinstance(cell, bytes) else cell
    except UnicodeDecodeError:
        raise BadRow("a cell holds bytes that are not UTF-8 text") from None


def text_of(cell: Any, strip: bool = True) -> str:
    """Return a cell as text, which is empty for a blank cell."""
    if isinstance(cell, list | dict):
        raise BadRow("the text is a list or a map")
    cell = decoded(cell)
    if is_blank(cell):
        return ""
    # The readers mend their cells, but an item of a list that was written as text may still hold a lone surrogate.
    return mended(str(cell).strip() if strip else str(cell))


def class_name(cell: Any) -> str:
    """Return a cell as a class name, which is always text. `1.0` and `1` are one class; `01` and `1,000` are others."""
    if isinstance(cell, list | dict):
        raise BadRow("several labels where one is expected")
    text = unicodedata.normalize("NFC", mended(str(decoded(cell))).strip()).removeprefix("__label__")  # fastText's
    if (whole := ZERO_DECIMALS.fullmatch(text)) and not ("," in text and ROUND_THOUSANDS.fullmatch(text)):
        return whole[1]
    return text.lower() if text.lower() in ("true", "false") else text


def written_list(cell: Any) -> list[Any] | None:
    """Return the list that a cell holds, also if JSON, Python or NumPy wrote it as text. None for any other cell."""
    if isinstance(cell, list):
        return cell
    if not isinstance(cell, str) or not (text := cell.strip()).startswith("[") or not text.endswith("]"):
        return None
    # NumPy writes ['a' 'b'] with no commas, which Python would read as ['ab'].
    if QUOTED.sub("", text[1:-1]).isspace():
        text = f"[{','.join(QUOTED.findall(text))}]"
    elif re.fullmatch(r"\[(\s|\d\.?|True|False)+]", text):  # and [0 1], [0. 1.] or [True False]
        return text[1:-1].split()
    for parse in (json.loads, ast.literal_eval):
        try:
            return list(parse(text))
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return None


def lone_class(cell: Any) -> str | None:
    """Return the one class in a cell that may be a list, or None if that list is empty."""
    items = written_list(cell)
    if items is None:
        return class_name(cell)
    if len(items) > 1:
        raise BadRow("several labels where one is expected")
    return None if not items or is_blank(items[0]) else class_name(items[0])


def class_names(cell: Any, separator: str | None) -> list[str]:
    """Return the sorted classes in a multi-label cell: a list, or names joined by `separator`."""
    items = written_list(cell)
    if items is None:
        items = str(cell).split(separator) if separator else [cell]
        if "__label__" in str(cell):  # fastText's labels have spaces between them
            items = [name for item in items for name in str(item).split()]
    return sorted({class_name(item) for item in items if not is_blank(item)})


def is_binary(cell: Any) -> bool:
    """Return whether a cell is 0, 1, true or false."""
    return str(cell).strip().lower().removesuffix(".0") in BINARY


def parse_binary(cell: Any) -> bool:
    """Return whether a cell of a 0/1 label column is set."""
    if (name := class_name(cell)) not in BINARY:
        raise BadRow("a label column holds something other than 0 or 1")
    return name in TRUE


def binary_vector(cell: Any) -> list[bool] | None:
    """Return a cell such as `[0, 1, 0]` as booleans, or None if it is not a list of 0 and 1."""
    items = [str(item).lower().removesuffix(".0").removesuffix(".") for item in written_list(cell) or []]
    return [item in TRUE for item in items] if items and set(items).issubset(BINARY) else None


def vector_classes(cell: Any, length: int) -> list[str]:
    """Return the classes that a 0/1 vector sets. They are named by their index."""
    if len(vector := binary_vector(cell) or []) != length:
        raise BadRow(f"the label is not a list of {length} zeros and ones, as the others are")
    return sorted(str(index) for index, is_set in enumerate(vector) if is_set)


def plain_digits(text: str) -> str:
    """Convert full-width digits and a typeset minus, which some keyboards and word processors give, to ASCII."""
    return text if text.isascii() else unicodedata.normalize("NFKC", text).replace("\u2212", "-")


def bare_number(text: str) -> str:
    """Strip the signs around a number: `$1,372.00` gives `1,372.00`, and `<1.0` gives `1.0`."""
    return found["sign"] + found["number"].replace(" ", "") if (found := MARKED_NUMBER.fullmatch(text)) else text


def parse_number(cell: Any, decimal: str) -> float:
    """Return a regression label. `decimal` is the decimal mark; the other mark may only separate thousands."""
    text = bare_number(plain_digits(str(cell).strip()))
    if isinstance(cell, str):
        other = "," if decimal == "." else "."
        if THOUSANDS[decimal].fullmatch(text):
            text = text.replace(other, "")
        text = "" if other in text or not NUMBER.fullmatch(text) else text.replace(",", ".")  # "" is refused below
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise BadRow("the label is not a number")
    if abs(value) > LARGEST_NUMBER:
        raise BadRow(f"the label is too large to train on: the limit is {LARGEST_NUMBER:g}")
    return value


def lookalikes(classes: Iterable[str]) -> list[str]:
    """Return a remark for each set of classes that differ only in letter case, spacing or a final full stop."""
    spellings: dict[str, list[str]] = {}
    for name in classes:
        words = unicodedata.normalize("NFKC", name).casefold().split()
        spellings.setdefault(" ".join(words).rstrip("."), []).append(name)
    return [
        f"{' and '.join(sorted(alike))} count as different classes" for alike in spellings.values() if len(alike) > 1
    ]


def in_order(names: Iterable[str]) -> list[str]:
    """Sort class names: whole numbers first and by value, so that the class `10` gets the id 10, and then the rest."""
    return sorted(names, key=lambda name: (0, int(name), name) if INTEGER.fullmatch(name) else (1, 0, name))
