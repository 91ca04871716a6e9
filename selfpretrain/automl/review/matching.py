"""Match what comes back from a spreadsheet with the rows and the labels of the file that was reviewed."""

import functools
import operator
import re
from collections import Counter, defaultdict
from typing import Any

from selfpretrain.automl.review import row_keys
from selfpretrain.automl.review.row_keys import exact
from selfpretrain.errors import InputError
from selfpretrain.inference.writers import as_json_text
from selfpretrain.tasks.tables import column_names
from selfpretrain.tasks.tables.columns import CHECKED, named
from selfpretrain.tasks.tables.labels import NUMBER, written_list
from selfpretrain.tasks.tables.spans import spans_of
from selfpretrain.tasks.tables.table import Record, Table, is_blank

DATE = re.compile(r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}( .*)?|\d{1,2}[- ][A-Z][a-z]{2}|[A-Z][a-z]{2}-\d\d")
FEWEST_REWRITTEN = 3  # rows of one class


def is_number(text: str) -> bool:
    return bool(NUMBER.fullmatch(text)) and text.count(",") + text.count(".") <= 1


def loose(cell: Any) -> str:
    """What is left of it after a spreadsheet, which drops zeros, rounds, and changes capitals and spaces."""
    text = " ".join(exact(cell).casefold().split())
    if is_number(text):
        return (text.lstrip("0") or "0") if text.isdigit() else f"{float(text.replace(',', '.')):.8g}"
    return text


def is_garbled(given: str, before: str) -> bool:
    """As Excel shows UTF-8 that it takes for Windows-1252, or saves letters that this lacks."""
    forms = before.encode().decode("cp1252", "replace"), before.encode("cp1252", "replace").decode("cp1252")
    return given != before and given in forms


class Finder:
    """Finds a reviewed row by its key, or else by its text and the rest of its cells."""

    def __init__(self, table: Table, records: list[Record], labels: list[str]) -> None:
        self.source, self.records = table.source, records
        self.others = [name for name in table.columns if name not in (*labels, *named(table, [CHECKED]))]
        self.text = max(self.others, key=lambda name: sum(len(str(cell)) for cell in table.values(name)))
        self.ids = named(table, column_names.IDS)[:1]
        self.digests = list(map(row_keys.of_cells, records))
        self.texts = [loose(record.get(self.text)) for record in records]
        self.first_with_digest = {digest: place for place, digest in reversed(list(enumerate(self.digests)))}
        self.by_text: dict[str, list[int]] = defaultdict(list)
        for place, text in enumerate(self.texts):
            self.by_text[text].append(place)
        self.other_texts = 0  # reviewed rows so far whose text is not the file's
        self.indexed, self.best_matches = functools.cache(self.index), functools.cache(self.match)

    def index(self, text: str, columns: tuple[str, ...]) -> dict[tuple[str, ...], list[int]]:
        """Return the rows that have this text, by their cells in those columns."""
        by_cells = defaultdict(list)
        for place in self.by_text.get(text, []):
            by_cells[tuple(loose(self.records[place].get(name)) for name in columns)].append(place)
        return dict(by_cells)

    def match(self, text: str, cells: tuple[tuple[str, str], ...]) -> tuple[set[int], list[int]]:
        """Return the rows with this text that agree in the most cells, and one of them for each distinct record.

        The id has to agree. A cell that no such row has was edited, and tells nothing.
        """
        telling = {name: cell for name, cell in cells if name in self.ids or (cell,) in self.indexed(text, (name,))}
        by_cells, wanted = self.indexed(text, tuple(telling)), tuple(telling.values())
        if not (places := by_cells.get(wanted, [])):
            ids = [at for at, name in enumerate(telling) if name in self.ids]
            same_id = [own for own in by_cells if all(own[at] == wanted[at] for at in ids)]
            agreement = {own: sum(map(operator.eq, own, wanted)) for own in same_id}
            most = max(agreement.values(), default=0)
            places = [place for own in same_id if agreement[own] == most for place in by_cells[own]]
        return set(places), list({self.digests[place]: place for place in places}.values())

    def candidates(self, row: Record, key: row_keys.Key | None, where: str) -> tuple[list[int], int]:
        """Return the rows that it may be, with identical ones given once, and their whole number."""
        text = loose(row.get(self.text))
        if key and key.cells in self.first_with_digest:
            is_in_place = self.digests[key.place : key.place + 1] == [key.cells]
            place = key.place if is_in_place else self.first_with_digest[key.cells]
            if self.text in row and text in self.by_text and self.texts[place] != text:
                raise InputError(f"{where}: its text and its row_key are of two rows. Were only some columns sorted?")
            self.other_texts += self.text in row and text not in self.by_text
            return [place], 1
        every, distinct = self.best_matches(
            text, tuple((name, loose(row[name])) for name in self.others if name in row)
        )
        return ([key.place], 1) if key and key.place in every else (distinct, len(every))


class Labels:
    """One label column of the file. A decision is spelt as the file spells that label."""

    def __init__(self, table: Table, records: list[Record], name: str) -> None:
        cells = [record[name] for record in records if not is_blank(record.get(name))]
        self.exact, self.loose = {exact(cell): cell for cell in cells}, defaultdict(list)
        for cell in self.exact.values():
            self.loose[loose(cell)].append(cell)
        self.name, self.is_typed = name, table.form.startswith(("JSON", "CoNLL", "Parquet"))
        self.are_numbers = bool(cells) and all(NUMBER.fullmatch(key) for key in self.exact)
        self.are_lists = bool(cells) and all(written_list(cell) is not None for cell in cells)
        self.decimal = "," if self.are_numbers and any("," in key for key in self.exact) else "."
        self.has_triples = any(isinstance(item, list) for cell in cells for item in written_list(cell) or [])
        self.new: Counter[str] = Counter()

    def decision(self, given: Any, before: Any, where: str) -> Any:
        """`before` itself, if it is no change."""
        alike = self.loose.get(loose(given), [])
        if exact(given) == exact(before) or (loose(given) == loose(before) and len(alike) == 1):
            return before
        if is_blank(given):
            return None
        if len(alike) > 1 and (exact(given) not in self.exact or NUMBER.fullmatch(exact(given))):
            raise InputError(f"{where}: {exact(given)} may stand for {' or '.join(map(exact, alike))}. Edit as text.")
        if alike:
            return self.exact.get(exact(given), alike[0])
        if is_garbled(exact(given), exact(before)):
            raise InputError(f"{where}: its {self.name} has garbled letters. Import and save the file as UTF-8.")
        if DATE.fullmatch(str(given)) and not any(map(DATE.fullmatch, self.exact)):
            raise InputError(f"{where}: a spreadsheet seems to have made a date of its {self.name}. Edit as text.")
        return self.as_list(given, where) if self.are_lists or written_list(given) else self.as_new(exact(given))

    def as_list(self, given: Any, where: str) -> Any:
        if (items := written_list(given)) is None:
            raise InputError(f"{where}: {self.name} must be a list, with the brackets and quotes of the other rows.")
        if self.has_triples:
            items = [[span[key] for key in ("start", "end", "label")] for item in items for span in spans_of(item)]
            if len(items) < len(written_list(given) or []):
                raise InputError(f"{where}: each entity needs a start, an end and a label.")
        return items if self.is_typed else as_json_text(items)

    def as_new(self, text: str) -> Any:
        if not self.are_numbers or not is_number(text):
            self.new[text] += 1
            return text
        if not self.is_typed:
            return re.sub("[.,]", self.decimal, text)
        number = float(text.replace(",", "."))
        return int(number) if number.is_integer() else number

    def check_not_rewritten(self, pairs: list[tuple[Any, Any]], source: str) -> None:
        """`pairs` has each reviewed row's label, before and after. Only a spreadsheet would change all of a class."""
        fates = defaultdict(list)
        for before, after in pairs:
            fates[exact(before)].append(exact(after))
        for name, own in fates.items():
            if name and len(own) >= FEWEST_REWRITTEN and len(set(own)) == 1 and own[0] in self.new:
                raise InputError(
                    f"{source}: every {name} has become {own[0]}, which a spreadsheet may have done. "
                    "If you meant it, mark one of those rows as checked."
                )
