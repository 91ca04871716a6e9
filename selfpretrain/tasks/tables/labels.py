"""Cells: texts, classes, sets of classes and numbers, and which of them a label column holds."""

import ast
import json
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import regex

from selfpretrain.config.scripts import Kind
from selfpretrain.errors import InputError
from selfpretrain.tasks.tables.table import BadRow, is_blank, mended
from selfpretrain_runtime.encoding import Example as Example

Remark = Callable[[str], None]  # notes a repair in the data report

MAX_CLASSES = 10_000
FEW_CLASSES = 20  # more different numbers than this may be amounts
LARGEST_NUMBER = 1e18  # its square still fits a 32-bit float
WHOLE = re.compile(r"(-?(?:0|[1-9]\d*))[.,]0+")
ROUND_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}[.,]000")
HUNDREDS = re.compile(r"-?[1-9]\d\d")
FRACTION = re.compile(r"\d+\.\d+")
INTEGER = re.compile(r"[-+]?\d+")
NUMBER = re.compile(r"[-+]?(\d[\d.,]*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
ONE_COMMA = re.compile(r"[-+]?\d+,\d+")
THOUSANDS = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}
QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")
LIST_SEPARATORS = ",;|\n\t，、；"
DOUBTFUL_SEPARATORS = ("/", "+", "&", " and ", " ")  # they stand within the name of one class just as often
# A number with a sign of comparison, a currency or a per cent sign. Other units may differ from row to row.
MARKED_NUMBER = regex.compile(
    r"[<>≤≥~≈]?=?\s*(?P<sign>-?)(?:[A-Z]{0,3}\p{Sc})?\s*(?P<number>[-+]?(?:[\d.,]|(?<=\d) (?=\d{3}))*\d)\s*[%\p{Sc}]?"
)
AMOUNT_WITH_UNIT = regex.compile(r"[^\d\s]{0,3} ?\d[\d.,]*\s*(?:[^\d\s]{0,7}|/\d+)")
CODE = regex.compile(r"\p{L}[^\s.\p{Sc}]*\d\S*")  # such as C01
HASH_JOINED = re.compile(r"\w#\w")


def decoded(cell: Any) -> Any:
    """Some Parquet writers store text as bytes."""
    try:
        return cell.decode() if isinstance(cell, bytes) else cell
    except UnicodeDecodeError:
        raise BadRow("a cell holds bytes that are not UTF-8 text") from None


def text_of(cell: Any, strip: bool = True) -> str:
    if isinstance(cell, list | dict):
        raise BadRow("the text is a list or a map")
    cell = decoded(cell)
    text = "" if is_blank(cell) else str(cell).strip() if strip else str(cell)
    return mended(text)  # it may come from a list that was written into a cell


def class_name(cell: Any) -> str:
    """Labels are text: `1.0` and `1` are one class, and `01` and `1,000` are others."""
    if isinstance(cell, list | dict):
        raise BadRow("several labels where one is expected")
    text = unicodedata.normalize("NFC", mended(str(decoded(cell))).strip()).removeprefix("__label__")
    if (whole := WHOLE.fullmatch(text)) and not ("," in text and ROUND_THOUSANDS.fullmatch(text)):
        return whole[1]
    return text.lower() if text.lower() in ("true", "false") else text


def written_list(cell: Any) -> list[Any] | None:
    """A list, or the text that JSON or Python would write for one."""
    if isinstance(cell, list):
        return cell
    if not isinstance(cell, str) or not (text := cell.strip()).startswith("[") or not text.endswith("]"):
        return None
    # NumPy writes no commas, and Python would join the strings into one.
    if not (between := QUOTED.sub("", text[1:-1])).strip() and between:
        text = f"[{','.join(QUOTED.findall(text))}]"
    elif re.fullmatch(r"\[(\s|\d\.?|True|False)+]", text):
        return text[1:-1].split()
    for parse in (json.loads, ast.literal_eval):
        try:
            return list(parse(text))
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return None


def lone_class(cell: Any) -> str | None:
    """The class in a list of one. An empty list has none."""
    items = written_list(cell)
    if items is None:
        return class_name(cell)
    if len(items) > 1:
        raise BadRow("several labels where one is expected")
    return None if not items or is_blank(items[0]) else class_name(items[0])


def class_names(cell: Any, separator: str | None) -> list[str]:
    items = written_list(cell)
    if items is None:
        items = str(cell).split(separator) if separator else [cell]
        items = items if "__label__" not in str(cell) else [name for item in items for name in str(item).split()]
    return sorted({class_name(item) for item in items if not is_blank(item)})


def is_ticked(cell: Any) -> bool:
    """One of a set of 0/1 label columns."""
    if (name := class_name(cell)) not in ("0", "1", "true", "false"):
        raise BadRow("a label column holds something other than 0 or 1")
    return name in ("1", "true")


def ticks_in(cell: Any) -> list[bool] | None:
    """None unless it is a list of 0 and 1."""
    marks = [str(item).lower().removesuffix(".0").removesuffix(".") for item in written_list(cell) or []]
    return [mark in ("1", "true") for mark in marks] if marks and set(marks) <= {"0", "1", "true", "false"} else None


def vector_length(cells: list[Any]) -> int:
    """0 unless the cells are 0/1 vectors. A list of classes would not name one twice, nor all lists be as long."""
    vectors = [ticks for cell in cells if (ticks := ticks_in(cell))]
    if not vectors:
        return 0
    length, count = Counter(map(len, vectors)).most_common(1)[0]
    return length if length > 1 and count > 0.9 * len(cells) else 0


def ticked_places(cell: Any, length: int) -> list[str]:
    if len(ticks := ticks_in(cell) or []) != length:
        raise BadRow(f"the label is not a list of {length} zeros and ones, as the others are")
    return sorted(str(place) for place, is_set in enumerate(ticks) if is_set)


def plain_digits(text: str) -> str:
    """Full-width digits and a typeset minus, as some keyboards and word processors give them."""
    return text if text.isascii() else unicodedata.normalize("NFKC", text).replace("\u2212", "-")


def bare_number(text: str) -> str:
    """`$1,372.00` gives `1,372.00`, and `<1.0` gives `1.0`."""
    return found["sign"] + found["number"].replace(" ", "") if (found := MARKED_NUMBER.fullmatch(text)) else text


def parse_number(cell: Any, decimal: str) -> float:
    text = bare_number(plain_digits(str(cell).strip()))
    if isinstance(cell, str):
        other = "," if decimal == "." else "."
        if THOUSANDS[decimal].fullmatch(text):
            text = text.replace(other, "")
        text = "" if other in text or not NUMBER.fullmatch(text) else text.replace(",", ".")
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise BadRow("the label is not a number")
    if abs(value) > LARGEST_NUMBER:
        raise BadRow(f"the label is too large to train on: the limit is {LARGEST_NUMBER:g}")
    return value


def find_decimal(cells: list[Any], where: str) -> str:
    numbers = list(filter(NUMBER.fullmatch, (bare_number(cell.strip()) for cell in cells if isinstance(cell, str))))
    commas = [number for number in numbers if "," in number]
    dotted = [number for number in numbers if "." in number]
    if not commas and dotted and all(map(THOUSANDS[","].fullmatch, dotted)) and any(map(HUNDREDS.fullmatch, numbers)):
        raise InputError(
            f"{where}: the dot in {dotted[0]} may mark decimals or thousands. Pass --decimal . or --decimal ,"
        )
    if not commas:
        return "."
    if any(not THOUSANDS["."].fullmatch(number) for number in commas):
        return "," if len(commas) >= sum("." in number and "," not in number for number in numbers) else "."
    if any("." in number for number in numbers):
        return "."
    raise InputError(
        f"{where}: the comma in {commas[0]} may mark decimals or thousands. Pass --decimal , or --decimal ."
    )


def find_list_separator(cells: Iterable[Any]) -> str | None:
    """A mark joins labels if what it joins recurs in other company; `Food, drink` alone is one class."""
    distinct = {cell.strip() for cell in cells if isinstance(cell, str) and written_list(cell) is None}
    for separator in LIST_SEPARATORS:
        joined = [[part.strip() for part in cell.split(separator)] for cell in distinct if separator in cell]
        uses = Counter(part.strip() for cell in distinct for part in set(cell.split(separator)))
        recurring = sum(all(uses[part] > 1 for part in parts) for parts in joined)
        if joined and recurring > len(joined) / 2:
            return separator
    # doccano joins labels by #, but so does the one class FOOD#PRICE. Real labels also occur alone.
    parts = {part for cell in distinct if HASH_JOINED.search(cell) for part in cell.split("#")}
    return "#" if len(parts & distinct) > max(1, len(parts) / 2 - 1) else None


def ask_about_doubtful_separators(cells: Iterable[Any], where: str, are_several: bool) -> None:
    """Stop where names recur in other company, as in `billing refund`, and occur alone or in many combinations."""
    distinct = {cell.strip() for cell in cells if isinstance(cell, str) and written_list(cell) is None}
    for separator in DOUBTFUL_SEPARATORS:
        rows = [{part.strip() for part in cell.split(separator)} - {""} for cell in distinct]
        uses, joined = Counter(part for row in rows for part in row), [row for row in rows if len(row) > 1]
        recur = 2 * sum(all(uses[part] > 1 for part in row) for row in joined) > len(joined)
        occur_alone = 2 * sum(row <= distinct for row in joined) > len(joined)
        if occur_alone or (recur and (are_several or len(distinct) > 2 * len(uses))):
            otherwise = "--label_delimiter ," if are_several else "--kind classification"
            raise InputError(
                f"{where}: a cell may hold several labels, joined by '{separator}'. "
                f"If so, pass --label_delimiter '{separator}', and if not, {otherwise}."
            )


def declared_separator(cells: list[Any], where: str) -> str:
    """For a column that is known to hold several labels."""
    plain = [cell for cell in cells if isinstance(cell, str) and written_list(cell) is None]
    present = [separator for separator in LIST_SEPARATORS if any(separator in cell for cell in plain)]
    if find_list_separator(plain) == "#" or (not present and any(map(HASH_JOINED.search, plain))):
        return "#"
    if len(present) > 1:
        raise InputError(
            f"{where}: labels may be joined by any of {' '.join(map(repr, present))}. Pass --label_delimiter."
        )
    if not present and not any("__label__" in cell for cell in plain):
        ask_about_doubtful_separators(plain, where, are_several=True)
    return "".join(present) or ","


def kind_of_fractions(names: list[str], where: str, typed_as_text: bool) -> Kind:
    """They are amounts, or else codes such as the clauses 1.1 and 1.10."""
    spellings: dict[str, set[str]] = {}
    for name in filter(FRACTION.fullmatch, names):
        spellings.setdefault(name.rstrip("0"), set()).add(name)
    twins = [sorted(alike) for alike in spellings.values() if len(alike) > 1]
    distinct = len(set(names))
    if typed_as_text and (twins or distinct <= min(FEW_CLASSES, len(names) / 2)):
        return "classification"
    advice = "Pass --kind classification or --kind regression."
    if typed_as_text:
        raise InputError(f"{where}: its numbers are typed as text, so they may be codes or amounts. {advice}")
    is_padded = any(name.endswith("00") for alike in twins for name in alike)  # as only amounts are
    if twins and not is_padded and distinct <= len(names) / 2:
        raise InputError(f"{where}: {twins[0][0]} and {twins[0][1]} may be two codes or one amount. {advice}")
    return "regression"


def is_a_scale(names: set[str]) -> bool:
    """Whether they are whole numbers such as the scores from 80 to 100. The ids of classes start at 0 or 1."""
    numbers = [int(name) for name in names if INTEGER.fullmatch(name) and str(int(name)) == name]
    if len(numbers) < FEW_CLASSES / 2 or min(numbers) in (-1, 0, 1):
        return False
    return 2 * len(numbers) > max(numbers) - min(numbers)


def amounts_with_marks(names: list[str]) -> list[str]:
    """Return the labels that have a mark or a unit beside their number, if the column looks like amounts."""
    amounts = [name for name in names if MARKED_NUMBER.fullmatch(name) or AMOUNT_WITH_UNIT.fullmatch(name)]
    codes = list(filter(CODE.fullmatch, amounts))
    if len(amounts) - len(codes) < 0.9 * len(names) or len(set(amounts)) <= FEW_CLASSES / 2:
        return []
    return [name for name in amounts if not NUMBER.fullmatch(name)]


def find_kind(cells: list[Any], where: str, decimal: str | None = None, typed_as_text: bool = False) -> Kind:
    """Classification, multilabel or regression. Stops where the cells could be read either way."""
    if any(written_list(cell) is not None or " __label__" in str(cell) for cell in cells):
        return "multilabel"
    names = [plain_digits(class_name(cell)) for cell in cells if not isinstance(cell, dict)]
    distinct = set(names)
    written = {cell.strip() for cell in cells if isinstance(cell, str)}
    thousands = sorted(cell for cell in written if "." in cell and ROUND_THOUSANDS.fullmatch(cell))
    has_fractions = any(FRACTION.fullmatch(cell) and not THOUSANDS[","].fullmatch(cell) for cell in written)
    if thousands and not decimal and not has_fractions and any(INTEGER.fullmatch(cell) for cell in written):
        raise InputError(
            f"{where}: the dot in {thousands[0]} may mark decimals or thousands. Pass --kind and --decimal."
        )
    if distinct and sum(bool(NUMBER.fullmatch(name)) for name in names) >= 0.9 * len(names):
        commas = sorted(name for name in distinct if "," in name)
        if any("." in name for name in distinct):
            return "regression" if decimal else kind_of_fractions(names, where, typed_as_text)
        if commas and decimal:
            return "regression"
        if commas and all(ONE_COMMA.fullmatch(name) or THOUSANDS["."].fullmatch(name) for name in commas):
            raise InputError(
                f"{where}: {commas[0]} may be one number or several labels. "
                "Pass --kind regression, multilabel or classification."
            )
        if commas:
            return "multilabel"
        if len(distinct) > max(FEW_CLASSES, len(names) / 5) or is_a_scale(distinct):
            raise InputError(
                f"{where}: {len(distinct):,} different whole numbers may be classes or amounts. "
                "Pass --kind classification or --kind regression."
            )
    if amounts := amounts_with_marks(names):
        unread = next((name for name in amounts if not MARKED_NUMBER.fullmatch(name)), None)
        advice = "Write them as plain numbers and pass" if unread else "Pass"
        raise InputError(
            f"{where}: labels such as {unread or amounts[0]} may be amounts or classes. "
            f"{advice} --kind regression, or pass --kind classification."
        )
    if find_list_separator(distinct):
        return "multilabel"
    ask_about_doubtful_separators(distinct, where, are_several=False)
    return "classification"


def lookalikes(classes: Iterable[str]) -> list[str]:
    """Remarks on classes that may be one class typed in two ways."""
    spellings: dict[str, list[str]] = {}
    for name in classes:
        spellings.setdefault(" ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip("."), []).append(
            name
        )
    return [
        f"{' and '.join(sorted(alike))} count as different classes" for alike in spellings.values() if len(alike) > 1
    ]


def in_order(names: Iterable[str]) -> list[str]:
    """Numbers by value, so that the class `10` gets the id 10; then the rest by their text."""
    return sorted(names, key=lambda name: (0, int(name), name) if INTEGER.fullmatch(name) else (1, 0, name))
