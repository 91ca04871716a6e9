"""Turn a table's records into examples. This is where a bad row is skipped, and where too many stop the command.

A row is bad in one of three ways, and `read_examples` catches a `BadRow` for each:

- Its reader could not parse it, as with broken JSON, and yielded a `BadRow` in place of the record.
- It has more cells than the table has columns: see `check_extra_cells`.
- Its text or label is unusable. The `example` function of its kind of task, in `selfpretrain/tasks/`, decides that.

Bad rows are skipped and reported. The command stops if no row is usable, or if more than `--max_bad_share` (5%) are
bad. Five bad rows are tolerated in a small file, and rows with no text do not count. That rule is
`Report.require_mostly_good` in `tasks/tables/table.py`.
"""

from collections.abc import Iterator

from selfpretrain.config.scripts import TaskOrTasks
from selfpretrain.errors import InputError
from selfpretrain.tasks import KINDS
from selfpretrain.tasks.kind import TAGS
from selfpretrain.tasks.tables.columns import Columns, listing
from selfpretrain.tasks.tables.labels import MAX_CLASSES, Example, Remark, lookalikes
from selfpretrain.tasks.tables.renames import rename_labels
from selfpretrain.tasks.tables.side_columns import read_side_cells
from selfpretrain.tasks.tables.table import EXTRA, NOTE, BadRow, LeftOut, Record, Report, Table, is_blank

LOOKALIKE_ADVICE = "To train, spell them alike, or pass --exact_labels true if they do differ."


def classes_of(kind: TaskOrTasks, example: Example) -> list[str]:
    """Return the class names in an example's label: none, one or several."""
    return [] if example["label"] is None else KINDS[kind].classes_in(example["label"])


def feature_texts(example: Example) -> list[str]:
    """Return an example's side columns as texts, to compare it with others. Most examples have none."""
    return [cell or "" for cell in example.get("features") or []]


def check_extra_cells(record: Record, table: Table, columns: Columns, remark: Remark) -> None:
    """Refuse a row that has too many cells, as a stray separator shifts every cell after it.

    The exception is a tab-separated file with no header whose label comes before its text, where no label can have
    moved.
    """
    position = table.columns.index
    label_first = max(map(position, columns.label), default=-1) < min(map(position, columns.text))
    if table.has_header or not label_first or not table.form.startswith("tab"):
        raise BadRow(f"more cells than the table's {len(table.columns)} columns")
    remark(f"cells past column {len(table.columns)} ignored")


def convert_row(record: Record | BadRow, table: Table, columns: Columns, remark: Remark) -> Example:
    """Return the example for a record, or raise `BadRow`. Any repair is reported through `remark`."""
    if isinstance(record, BadRow):
        raise record
    if EXTRA in record:
        check_extra_cells(record, table, columns, remark)
    kind = KINDS[columns.kind]
    example = kind.example(record, columns, remark)
    example |= read_side_cells(record, columns, example, remark)
    return rename_labels(example, columns.renames, kind.head == TAGS, remark) if columns.renames else example


def read_examples(
    table: Table, columns: Columns, report: Report, max_bad_share: float
) -> Iterator[tuple[Example, int, bool]]:
    """Yield each usable row as its example, its line number, and whether a person has checked its label.

    Every other row is entered in `report`. At the end, an `InputError` is raised if over `max_bad_share` of them were
    bad.
    """
    classes: set[str] = set()
    for line, record in table.rows():
        try:
            example = convert_row(record, table, columns, report.remarker(line))
        except LeftOut as reason:
            report.left_out[str(reason)] = report.left_out.get(str(reason), 0) + 1
            continue
        except BadRow as problem:
            report.skip(line, problem)
            continue
        assert not isinstance(record, BadRow)
        note = record.get(NOTE, {}).get(columns.label[0]) if columns.label else None  # the reader's, on the label
        if example["label"] is None and columns.label:
            report.remark(line, f"no label, as {note}" if note else "no label")
        elif note:
            report.remark(line, note)
        classes.update(classes_of(columns.kind, example))
        if len(classes) > MAX_CLASSES:
            raise InputError(
                f"{table.source}, {table.unit} {line}: more than {MAX_CLASSES:,} classes. "
                f"Is {', '.join(columns.label)} the label? {listing(table)}"
            )
        row_id, group = record.get(columns.id or ""), record.get(columns.group or "")
        example["id"] = str(line if is_blank(row_id) else row_id)
        example["group"] = None if is_blank(group) else str(group).strip()
        report.rows += 1
        can_be_checked = bool(columns.checked and columns.label)
        yield example, line, can_be_checked and columns.is_checked(record, f"{table.source}, {table.unit} {line}")
    for line, remark in table.remarks.items():
        report.remark(line, remark)
    report.require_mostly_good(max_bad_share)
    if columns.asks_about_lookalikes and (alike := lookalikes(sorted(classes))):
        raise InputError(f"{table.source}: {alike[0]}. {LOOKALIKE_ADVICE}")
