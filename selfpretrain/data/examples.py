"""From a table to a stream of examples, with every row accounted for."""

from collections.abc import Iterator

from selfpretrain.config.scripts import TaskOrTasks
from selfpretrain.errors import InputError
from selfpretrain.tasks import KINDS
from selfpretrain.tasks.kind import TAGS
from selfpretrain.tasks.tables.columns import Columns, listing
from selfpretrain.tasks.tables.labels import MAX_CLASSES, Example, Remark, lookalikes
from selfpretrain.tasks.tables.renames import rename_labels
from selfpretrain.tasks.tables.table import EXTRA, NOTE, BadRow, LeftOut, Record, Report, Table, is_blank

LOOKALIKE_ADVICE = "To train, spell them alike, or pass --exact_labels true if they do differ."


def classes_of(kind: TaskOrTasks, example: Example) -> list[str]:
    return [] if example["label"] is None else KINDS[kind].classes_in(example["label"])


def check_width(record: Record, table: Table, columns: Columns, remark: Remark) -> None:
    """A stray separator shifts the cells after it. Extra cells are let pass only where that cannot move a label."""
    order = table.columns.index
    label_first = max(map(order, columns.label), default=-1) < min(map(order, columns.text))
    if table.has_header or not label_first or not table.form.startswith("tab"):
        raise BadRow(f"more cells than the table's {len(table.columns)} columns")
    remark(f"cells past column {len(table.columns)} ignored")


def convert_row(record: Record | BadRow, table: Table, columns: Columns, remark: Remark) -> Example:
    if isinstance(record, BadRow):
        raise record
    if EXTRA in record:
        check_width(record, table, columns, remark)
    kind = KINDS[columns.kind]
    example = kind.example(record, columns, remark)
    return rename_labels(example, columns.renames, kind.head == TAGS, remark) if columns.renames else example


def read_examples(
    table: Table, columns: Columns, report: Report, max_bad_share: float
) -> Iterator[tuple[Example, int, bool]]:
    """Every row is either entered in `report`, or yielded with its line and whether it is checked."""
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
        note = record.get(NOTE, {}).get(columns.label[0]) if columns.label else None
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
        given, group = record.get(columns.id or ""), record.get(columns.group or "")
        example["id"] = str(line if is_blank(given) else given)
        example["group"] = None if is_blank(group) else str(group).strip()
        report.rows += 1
        yield (
            example,
            line,
            bool(columns.checked and columns.label)
            and columns.is_checked(record, f"{table.source}, {table.unit} {line}"),
        )
    for line, remark in table.remarks.items():
        report.remark(line, remark)
    report.require_mostly_good(max_bad_share)
    if columns.asks_about_lookalikes and (alike := lookalikes(sorted(classes))):
        raise InputError(f"{table.source}: {alike[0]}. {LOOKALIKE_ADVICE}")
