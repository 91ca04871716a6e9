"""Decide what a label column holds, from a sample of its cells: classes, lists of classes or numbers.

A wrong guess would train a useless model without any error. So cells that could be read in two ways raise an
`InputError`, which names the flag that settles the matter. `where` names the file and the column for that message.
"""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

import regex

from selfpretrain.config.scripts import Kind
from selfpretrain.errors import InputError
from selfpretrain.tasks.tables.labels import (
    INTEGER,
    MARKED_NUMBER,
    NUMBER,
    ROUND_THOUSANDS,
    THOUSANDS,
    bare_number,
    binary_vector,
    class_name,
    plain_digits,
    written_list,
)

FEW_CLASSES = 20  # a column with more different numbers than this may hold amounts
LIST_SEPARATORS = ",;|\n\t，、；"  # each character is one
DOUBTFUL_SEPARATORS = ("/", "+", "&", " and ", " ")  # these stand within the name of one class just as often
HASH_JOINED = re.compile(r"\w#\w")
HUNDREDS = re.compile(r"-?[1-9]\d\d")  # 950 beside 1.050 suggests that the dot separates thousands
FRACTION = re.compile(r"\d+\.\d+")
ONE_COMMA = re.compile(r"[-+]?\d+,\d+")  # 4,27 may be a number, or the classes 4 and 27
AMOUNT_WITH_UNIT = regex.compile(r"[^\d\s]{0,3} ?\d[\d.,]*\s*(?:[^\d\s]{0,7}|/\d+)")  # such as 12 kg or 4/5
CODE = regex.compile(r"\p{L}[^\s.\p{Sc}]*\d\S*")  # such as C01

# --- The kind of task


def find_kind(cells: list[Any], where: str, decimal: str | None = None, typed_as_text: bool = False) -> Kind:
    """Return `classification`, `multilabel` or `regression`.

    `decimal` is the user's `--decimal`. `typed_as_text` says that a spreadsheet stores the cells as text.
    """
    if any(written_list(cell) is not None or " __label__" in str(cell) for cell in cells):  # a second fastText label
        return "multilabel"
    names = [plain_digits(class_name(cell)) for cell in cells if not isinstance(cell, dict)]
    if not decimal:
        refuse_ambiguous_thousands(cells, where)
    are_numbers = names and sum(bool(NUMBER.fullmatch(name)) for name in names) >= 0.9 * len(names)
    if are_numbers and (kind := kind_of_numbers(names, where, decimal, typed_as_text)):
        return kind
    if amounts := amounts_with_units(names):
        unreadable = next((name for name in amounts if not MARKED_NUMBER.fullmatch(name)), None)
        advice = "Write them as plain numbers and pass" if unreadable else "Pass"
        raise InputError(
            f"{where}: labels such as {unreadable or amounts[0]} may be amounts or classes. "
            f"{advice} --kind regression, or pass --kind classification."
        )
    if find_list_separator(set(names)):
        return "multilabel"
    refuse_doubtful_separators(set(names), where, is_multilabel=False)
    return "classification"


def refuse_ambiguous_thousands(cells: list[Any], where: str) -> None:
    """Refuse a label such as `1.000` among whole numbers, where it may be one or a thousand."""
    texts = {cell.strip() for cell in cells if isinstance(cell, str)}
    thousands = sorted(text for text in texts if "." in text and ROUND_THOUSANDS.fullmatch(text))
    has_fractions = any(FRACTION.fullmatch(text) and not THOUSANDS[","].fullmatch(text) for text in texts)
    if thousands and not has_fractions and any(INTEGER.fullmatch(text) for text in texts):
        raise InputError(
            f"{where}: the dot in {thousands[0]} may mark decimals or thousands. Pass --kind and --decimal."
        )


def kind_of_numbers(names: list[str], where: str, decimal: str | None, typed_as_text: bool) -> Kind | None:
    """Return the kind of a column of numbers, or None for a few whole numbers, which are read like any other names."""
    distinct = set(names)
    if any("." in name for name in distinct):
        return "regression" if decimal else kind_of_fractions(names, where, typed_as_text)
    if commas := sorted(name for name in distinct if "," in name):
        if decimal:
            return "regression"
        if all(ONE_COMMA.fullmatch(name) or THOUSANDS["."].fullmatch(name) for name in commas):
            raise InputError(
                f"{where}: {commas[0]} may be one number or several labels. "
                "Pass --kind regression, multilabel or classification."
            )
        return "multilabel"
    if len(distinct) > max(FEW_CLASSES, len(names) / 5) or is_a_scale(distinct):
        raise InputError(
            f"{where}: {len(distinct):,} different whole numbers may be classes or amounts. "
            "Pass --kind classification or --kind regression."
        )
    return None


def kind_of_fractions(names: list[str], where: str, typed_as_text: bool) -> Kind:
    """Return whether numbers with a dot are amounts, or are codes, such as the clauses 1.1 and 1.10 of a contract."""
    spellings: dict[str, set[str]] = {}
    for name in filter(FRACTION.fullmatch, names):
        spellings.setdefault(name.rstrip("0"), set()).add(name)
    same_value = [sorted(alike) for alike in spellings.values() if len(alike) > 1]
    distinct = len(set(names))
    if typed_as_text and (same_value or distinct <= min(FEW_CLASSES, len(names) / 2)):
        return "classification"
    advice = "Pass --kind classification or --kind regression."
    if typed_as_text:
        raise InputError(f"{where}: its numbers are typed as text, so they may be codes or amounts. {advice}")
    is_padded = any(name.endswith("00") for alike in same_value for name in alike)  # only amounts are padded with zeros
    if same_value and not is_padded and distinct <= len(names) / 2:
        raise InputError(f"{where}: {same_value[0][0]} and {same_value[0][1]} may be two codes or one amount. {advice}")
    return "regression"


def is_a_scale(names: set[str]) -> bool:
    """Return whether whole numbers fill a range, as scores from 80 to 100 do. Class ids would start at -1, 0 or 1."""
    numbers = [int(name) for name in names if INTEGER.fullmatch(name) and str(int(name)) == name]
    if len(numbers) < FEW_CLASSES / 2 or min(numbers) in (-1, 0, 1):
        return False
    return 2 * len(numbers) > max(numbers) - min(numbers)


def amounts_with_units(names: list[str]) -> list[str]:
    """Return the labels that have a sign or a unit beside their number, if the column looks like amounts."""
    amounts = [name for name in names if MARKED_NUMBER.fullmatch(name) or AMOUNT_WITH_UNIT.fullmatch(name)]
    codes = list(filter(CODE.fullmatch, amounts))
    if len(amounts) - len(codes) < 0.9 * len(names) or len(set(amounts)) <= FEW_CLASSES / 2:
        return []
    return [name for name in amounts if not NUMBER.fullmatch(name)]


# --- How numbers are written


def find_decimal(cells: list[Any], where: str) -> str:
    """Return the decimal mark of a regression's labels: a dot or a comma."""
    numbers = list(filter(NUMBER.fullmatch, (bare_number(cell.strip()) for cell in cells if isinstance(cell, str))))
    commas = [number for number in numbers if "," in number]
    dotted = [number for number in numbers if "." in number]
    if not commas and dotted and all(map(THOUSANDS[","].fullmatch, dotted)) and any(map(HUNDREDS.fullmatch, numbers)):
        raise InputError(
            f"{where}: the dot in {dotted[0]} may mark decimals or thousands. Pass --decimal . or --decimal ,"
        )
    if not commas:
        return "."
    if not all(map(THOUSANDS["."].fullmatch, commas)):  # some comma cannot separate thousands, so the majority decides
        return "," if len(commas) >= sum("," not in number for number in dotted) else "."
    if dotted:  # every comma could separate thousands, so the dots are the decimal marks
        return "."
    raise InputError(
        f"{where}: the comma in {commas[0]} may mark decimals or thousands. Pass --decimal , or --decimal ."
    )


# --- How several classes are written in one cell


def vector_length(cells: list[Any]) -> int:
    """Return the length of the cells if they are 0/1 vectors, and otherwise 0.

    Lists of the classes `0` and `1` look much the same, but would not nearly all be equally long.
    """
    vectors = [vector for cell in cells if (vector := binary_vector(cell))]
    if not vectors:
        return 0
    length, count = Counter(map(len, vectors)).most_common(1)[0]
    return length if length > 1 and count > 0.9 * len(cells) else 0


def plain_strings(cells: Iterable[Any]) -> list[str]:
    """Return the cells that are strings, and not lists written as text."""
    return [cell for cell in cells if isinstance(cell, str) and written_list(cell) is None]


def find_list_separator(cells: Iterable[Any]) -> str | None:
    """Return the character that joins several classes in a cell, or None.

    It counts only if the parts that it joins also occur in other combinations. `Food, drink` alone is one class.
    """
    distinct = {cell.strip() for cell in plain_strings(cells)}
    for separator in LIST_SEPARATORS:
        joined = [[part.strip() for part in cell.split(separator)] for cell in distinct if separator in cell]
        uses = Counter(part.strip() for cell in distinct for part in set(cell.split(separator)))
        recurring = sum(all(uses[part] > 1 for part in parts) for parts in joined)
        if joined and recurring > len(joined) / 2:
            return separator
    # doccano joins classes with #, but FOOD#PRICE is a single class. Classes that were joined also occur alone.
    parts = {part for cell in distinct if HASH_JOINED.search(cell) for part in cell.split("#")}
    return "#" if len(parts & distinct) > max(1, len(parts) / 2 - 1) else None


def refuse_doubtful_separators(cells: Iterable[Any], where: str, is_multilabel: bool) -> None:
    """Refuse cells such as `billing refund` if their parts also occur alone, or in many other combinations."""
    distinct = {cell.strip() for cell in plain_strings(cells)}
    for separator in DOUBTFUL_SEPARATORS:
        split_cells = [{part.strip() for part in cell.split(separator)} - {""} for cell in distinct]
        uses = Counter(part for parts in split_cells for part in parts)
        joined = [parts for parts in split_cells if len(parts) > 1]
        recur = 2 * sum(all(uses[part] > 1 for part in parts) for parts in joined) > len(joined)
        occur_alone = 2 * sum(parts <= distinct for parts in joined) > len(joined)
        has_many_combinations = len(distinct) > 2 * len(uses)  # for so few different parts
        if occur_alone or (recur and (is_multilabel or has_many_combinations)):
            otherwise = "--label_delimiter ," if is_multilabel else "--kind classification"
            raise InputError(
                f"{where}: a cell may hold several labels, joined by '{separator}'. "
                f"If so, pass --label_delimiter '{separator}', and if not, {otherwise}."
            )


def declared_separator(cells: list[Any], where: str) -> str:
    """Return the separator of a column that is known to be multi-label. It is a comma if no cell has any."""
    strings = plain_strings(cells)
    present = [separator for separator in LIST_SEPARATORS if any(separator in cell for cell in strings)]
    if find_list_separator(strings) == "#" or (not present and any(map(HASH_JOINED.search, strings))):
        return "#"
    if len(present) > 1:
        raise InputError(
            f"{where}: labels may be joined by any of {' '.join(map(repr, present))}. Pass --label_delimiter."
        )
    if not present and not any("__label__" in cell for cell in strings):
        refuse_doubtful_separators(strings, where, is_multilabel=True)
    return present[0] if present else ","
