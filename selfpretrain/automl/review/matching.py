"""Match what comes back from a spreadsheet with the records and the labels of the file that was reviewed."""

import functools
import operator
import re
from collections import Counter, defaultdict
from typing import Any

from selfpretrain.automl.review import row_keys
from selfpretrain.automl.review.row_keys import exact_text
from selfpretrain.errors import InputError
from selfpretrain.inference.writers import as_json_text
from selfpretrain.tasks.tables import column_names
from selfpretrain.tasks.tables.columns import CHECKED, named
from selfpretrain.tasks.tables.labels import NUMBER, written_list
from selfpretrain.tasks.tables.spans import spans_of
from selfpretrain.tasks.tables.table import Record, Table, is_blank

# As a spreadsheet shows a date: 01/02/26, 1-Feb or Feb-26.
DATE = re.compile(r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}( .*)?|\d{1,2}[- ][A-Z][a-z]{2}|[A-Z][a-z]{2}-\d\d")
FEWEST_REWRITTEN = 3  # rows of one class that all get the same new label, for a spreadsheet to be suspected


def is_number(text: str) -> bool:
    return bool(NUMBER.fullmatch(text)) and text.count(",") + text.count(".") <= 1


def loose_text(cell: Any) -> str:
    """Return the part of a cell that survives a spreadsheet, which drops zeros, rounds, and changes case and spaces."""
    text = " ".join(exact_text(cell).casefold().split())
    if not is_number(text):
        return text
    if text.isdigit():
        return text.lstrip("0") or "0"
    return f"{float(text.replace(',', '.')):.8g}"


def is_garbled(given: str, before: str) -> bool:
    """Return whether `given` is `before` as Excel garbles it, by reading or saving UTF-8 as Windows-1252."""
    forms = before.encode().decode("cp1252", "replace"), before.encode("cp1252", "replace").decode("cp1252")
    return given != before and given in forms


class RecordFinder:
    """Finds the record that a reviewed row stands for: by its key, or else by its text and the rest of its cells."""

    def __init__(self, table: Table, records: list[Record], labels: list[str]) -> None:
        self.source, self.records = table.source, records
        self.columns = [name for name in table.columns if name not in (*labels, *named(table, [CHECKED]))]
        # The column with the most characters is taken for the text.
        self.text_column = max(self.columns, key=lambda name: sum(len(str(cell)) for cell in table.values(name)))
        self.id_columns = named(table, column_names.IDS)[:1]
        self.digests = list(map(row_keys.cells_digest, records))
        self.texts = [loose_text(record.get(self.text_column)) for record in records]
        self.first_with_digest = {digest: index for index, digest in reversed(list(enumerate(self.digests)))}
        self.by_text: dict[str, list[int]] = defaultdict(list)
        for index, text in enumerate(self.texts):
            self.by_text[text].append(index)
        self.altered_texts = 0  # the reviewed rows so far whose text is not in the file
        # Many records may share one text, and each must not be compared with all the others.
        self.cached_groups, self.cached_matches = functools.cache(self.groups), functools.cache(self.matches)

    def groups(self, text: str, columns: tuple[str, ...]) -> dict[tuple[str, ...], list[int]]:
        """Return the indices of the records that have this text, grouped by their cells in those columns."""
        by_cells = defaultdict(list)
        for index in self.by_text.get(text, []):
            by_cells[tuple(loose_text(self.records[index].get(name)) for name in columns)].append(index)
        return dict(by_cells)

    def matches(self, text: str, cells: tuple[tuple[str, str], ...]) -> tuple[set[int], list[int]]:
        """Return the indices of the records with this text that agree in the most cells: all, and the distinct ones.

        The id has to agree. A cell that no such record has was edited, and is ignored.
        """
        compared = {
            name: cell
            for name, cell in cells
            if name in self.id_columns or (cell,) in self.cached_groups(text, (name,))
        }
        by_cells, wanted = self.cached_groups(text, tuple(compared)), tuple(compared.values())
        if not (indices := by_cells.get(wanted, [])):
            ids = [position for position, name in enumerate(compared) if name in self.id_columns]
            same_id = [group for group in by_cells if all(group[position] == wanted[position] for position in ids)]
            agreement = {group: sum(map(operator.eq, group, wanted)) for group in same_id}
            most = max(agreement.values(), default=0)
            indices = [index for group in same_id if agreement[group] == most for index in by_cells[group]]
        return set(indices), list({self.digests[index]: index for index in indices}.values())

    def candidates(self, row: Record, key: row_keys.Key | None, where: str) -> tuple[list[int], int]:
        """Return the indices of the records that a row may be, with identical ones given once, and their full count."""
        text = loose_text(row.get(self.text_column))
        if key and key.cells in self.first_with_digest:
            has_not_moved = self.digests[key.row_index : key.row_index + 1] == [key.cells]
            index = key.row_index if has_not_moved else self.first_with_digest[key.cells]
            if self.text_column in row and text not in self.by_text:
                self.altered_texts += 1
            elif self.text_column in row and self.texts[index] != text:
                raise InputError(f"{where}: its text and its row_key are of two rows. Were only some columns sorted?")
            return [index], 1
        cells = tuple((name, loose_text(row[name])) for name in self.columns if name in row)
        indices, distinct = self.cached_matches(text, cells)
        if key and key.row_index in indices:
            return [key.row_index], 1
        return distinct, len(indices)


class LabelColumn:
    """One label column of the original file. It turns a reviewed cell into a label that is spelt as the file's are."""

    def __init__(self, table: Table, records: list[Record], name: str) -> None:
        cells = [record[name] for record in records if not is_blank(record.get(name))]
        self.name = name
        self.by_exact_text = {exact_text(cell): cell for cell in cells}
        self.by_loose_text = defaultdict(list)
        for cell in self.by_exact_text.values():
            self.by_loose_text[loose_text(cell)].append(cell)
        self.is_typed = table.form.startswith(("JSON", "CoNLL", "Parquet"))  # otherwise every cell is text
        self.are_numbers = bool(cells) and all(NUMBER.fullmatch(text) for text in self.by_exact_text)
        self.are_lists = bool(cells) and all(written_list(cell) is not None for cell in cells)
        self.decimal = "," if self.are_numbers and any("," in text for text in self.by_exact_text) else "."
        # Whether entities are written as [start, end, label].
        self.has_triples = any(isinstance(item, list) for cell in cells for item in written_list(cell) or [])
        self.new_labels: Counter[str] = Counter()

    def decision(self, given: Any, before: Any, where: str) -> Any:
        """Return the label that a reviewed cell stands for. If that is no change, it is the very object `before`."""
        text, alike = exact_text(given), self.by_loose_text.get(loose_text(given), [])
        if text == exact_text(before) or (loose_text(given) == loose_text(before) and len(alike) == 1):
            return before
        if is_blank(given):
            return None
        if len(alike) > 1 and (text not in self.by_exact_text or NUMBER.fullmatch(text)):
            labels = " or ".join(map(exact_text, alike))
            raise InputError(f"{where}: {text} may stand for {labels}. Import the column as text, and edit it again.")
        if alike:
            return self.by_exact_text.get(text, alike[0])
        if is_garbled(text, exact_text(before)):
            raise InputError(f"{where}: its {self.name} has garbled letters. Import and save the file as UTF-8.")
        if DATE.fullmatch(str(given)) and not any(map(DATE.fullmatch, self.by_exact_text)):
            raise InputError(
                f"{where}: a spreadsheet seems to have made a date of its {self.name}. Import the column as text."
            )
        return self.as_list(given, where) if self.are_lists or written_list(given) else self.as_new_label(text)

    def as_list(self, given: Any, where: str) -> Any:
        """Return an edited list of labels, tags or entities, in the form of the file's lists."""
        if (items := written_list(given)) is None:
            raise InputError(f"{where}: {self.name} must be a list, with the brackets and quotes of the other rows.")
        if self.has_triples:
            spans = [span for item in items for span in spans_of(item)]
            if len(spans) < len(items):
                raise InputError(f"{where}: each entity needs a start, an end and a label.")
            items = [[span["start"], span["end"], span["label"]] for span in spans]
        return items if self.is_typed else as_json_text(items)

    def as_new_label(self, text: str) -> Any:
        """Return a label that the file lacks. A number gets the file's form, and any other is noted for a warning."""
        if not self.are_numbers or not is_number(text):
            self.new_labels[text] += 1
            return text
        if not self.is_typed:
            return re.sub("[.,]", self.decimal, text)
        number = float(text.replace(",", "."))
        return int(number) if number.is_integer() else number

    def check_not_rewritten(self, edits: list[tuple[Any, Any]], source: str) -> None:
        """Refuse edits that turn every row of a class into one new label, as when a spreadsheet translates `true`.

        `edits` has each reviewed row's label before and after.
        """
        became = defaultdict(list)
        for before, after in edits:
            became[exact_text(before)].append(exact_text(after))
        for old, new in became.items():
            if old and len(new) >= FEWEST_REWRITTEN and len(set(new)) == 1 and new[0] in self.new_labels:
                raise InputError(
                    f"{source}: every {old} has become {new[0]}, which a spreadsheet may have done. "
                    "If you meant it, mark one of those rows as checked."
                )
