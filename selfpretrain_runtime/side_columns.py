"""Read the cells of a side column: a number, a date or a category that a model gets beside the text.

Each cell becomes one standard text, so that `15`, `15.0` and `$15.00` are the same value in a file and in a request.
"""

import functools
import math
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

import regex

MISSING = {"na", "n/a", "#n/a", "nan", "nat", "null", "none", "-", "?"}  # in a column of numbers or dates
AROUND_NUMBER = regex.compile(r"[\p{Sc}%\s'’]")  # currency signs, and what some countries put between thousands
THOUSANDS = {".": regex.compile(r"-?\d{1,3}(,\d{3})+(\.\d*)?"), ",": regex.compile(r"-?\d{1,3}(\.\d{3})+(,\d*)?")}
# A date must name its year and its month. dateutil alone would take `5` or `May` for one.
WHOLE_DATE = regex.compile(
    r"\d{1,4}([-/.])\d{1,2}\1\d{1,4} | \d{4}-\d\d$ | \d{1,2}[-\ ]\p{L}{3}[-\ ]\d\d | .*\p{L}{3}.*\b\d{4}\b",
    regex.VERBOSE,
)
DAY_AND_MONTH = regex.compile(r"^\s*(\d{1,2})[-/.](\d{1,2})[-/.]\d{2,4}")  # in either order
MONTH_AND_YEAR = regex.compile(r"^(0?[1-9]|1[0-2])[-/.]((?:19|20)\d\d)$")
CALENDAR_SECONDS = (-6e10, 2.5e11)  # the years 68 to 9892. Databases write dates beyond these for "never".


def number_in(text: str, decimal: str) -> float:
    """Return the number in a text with this decimal mark, or raise ValueError."""
    text, other_mark = AROUND_NUMBER.sub("", text), "," if decimal == "." else "."
    if THOUSANDS[decimal].fullmatch(text):
        text = text.replace(other_mark, "")
    if other_mark in text or "_" in text:
        raise ValueError
    return float(text.replace(",", "."))


@functools.lru_cache(10_000)
def seconds_in(text: str, day_first: bool | None) -> float:
    """Return a date as seconds since 1970, or raise ValueError. A date with no time zone is taken to be in UTC.

    A date that contradicts `day_first` is refused, and so is one that needs it where it is None.
    """
    from dateutil import parser  # only an export with a column of dates installs it

    text = MONTH_AND_YEAR.sub(r"\2-\1-1", text)
    if not WHOLE_DATE.match(text):
        raise ValueError
    if match := DAY_AND_MONTH.match(text):
        first, second = map(int, match.groups())
        is_unclear = first != second and max(first, second) <= 12
        if is_unclear if day_first is None else (second if day_first else first) > 12:
            raise ValueError
    try:
        # A zone's abbreviation is ignored, as its meaning would depend on the machine.
        date = parser.parse(
            text, default=datetime(2000, 1, 1), dayfirst=bool(match and day_first), tzinfos=lambda _, offset: offset
        )
    except OverflowError:
        raise ValueError from None
    return (date if date.tzinfo else date.replace(tzinfo=UTC)).timestamp()


@dataclass(frozen=True)
class SideColumn:
    """How one column is read. A model stores these fields."""

    name: str
    type: Literal["number", "date", "category"]
    decimal: str = "."
    day_first: bool | None = None  # None if training had no date that shows it

    def read(self, cell: Any) -> str | None:
        """Return a cell's standard text, or None if it is empty. A ValueError names the column, and not the cell."""
        if cell is None or cell != cell or not (text := " ".join(str(cell).split())):
            return None
        if self.type == "category":
            return regex.sub(r"^(-?\d+)\.0+$", r"\1", text.casefold())  # pandas turns whole numbers into floats
        if text.casefold() in MISSING:
            return None
        try:
            if self.type == "date":
                return repr(seconds_in(text, self.day_first))
            if math.isfinite(number := number_in(text, self.decimal if isinstance(cell, str) else ".")):
                return repr(number + 0.0)  # adding zero turns -0 into 0
        except ValueError:
            pass
        raise ValueError(f"its {self.name} is not a {self.type}")


def side_columns_of(trained: dict[str, Any]) -> list[SideColumn]:
    """Return the side columns that a model reads."""
    return [SideColumn(**stored) for stored in trained.get("features", [])]


def calendar_of(seconds: float) -> list[str]:
    """Return a date's month, day of the week and hour, as categories."""
    date = datetime.fromtimestamp(min(max(seconds, CALENDAR_SECONDS[0]), CALENDAR_SECONDS[1]), UTC)
    return [f"month {date.month}", f"weekday {date.weekday()}", f"hour {date.hour}"]
