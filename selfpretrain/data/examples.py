"""From a table's rows to examples. An example is a dict whose `label` is None when the row has none."""

from collections.abc import Callable, Iterator
from typing import Any

from selfpretrain.data.columns import Columns, listing
from selfpretrain.data.labels import MAX_CLASSES, class_name, class_names, is_ticked, parse_number
from selfpretrain.data.report import BadRow, Report
from selfpretrain.data.table import EXTRA, Record, Table, is_blank
from selfpretrain.errors import InputError

Example = dict[str, Any]
Remark = Callable[[str], None]


def text_of(cell: Any) -> str:
    if isinstance(cell, list | dict):
        raise BadRow("the text is a list or a map")
    text = "" if is_blank(cell) else str(cell).strip()
    # JSON can spell half of a surrogate pair, which no tokenizer accepts.
    return text if text.isascii() else text.encode("utf-8", "replace").decode()


def whole_text_example(record: Record, columns: Columns, remark: Remark) -> Example:
    texts = [text_of(record.get(column)) for column in columns.text]
    if not any(texts):
        raise BadRow("no text")
    if not all(texts):
        remark("one of its texts is empty")
    cells = [record.get(column) for column in columns.label]
    label: Any = None
    if all(map(is_blank, cells)):
        pass
    elif len(cells) > 1:
        label = sorted(
            name for name, cell in zip(columns.label, cells, strict=True) if not is_blank(cell) and is_ticked(cell)
        )
    elif columns.kind == "multilabel":
        label = class_names(cells[0], columns.label_separator)
    elif columns.kind == "regression":
        label = parse_number(cells[0], columns.decimal)
    else:
        label = class_name(cells[0])
    return {"text": texts, "label": label}


def text_fields(kind: str, example: Example) -> list[str]:
    """What an example gives a pretraining corpus."""
    return [text for text in example["text"] if text]


def classes_of(kind: str, example: Example) -> list[str]:
    label = example["label"]
    return [] if label is None or kind == "regression" else [label] if kind == "classification" else label


def check_width(record: Record, table: Table, columns: Columns, remark: Remark) -> None:
    """A stray separator shifts the cells after it. Extra cells are let pass only where that cannot move a label."""
    order = table.columns.index
    if (
        table.has_header
        or not columns.label
        or max(map(order, columns.label)) > min(map(order, columns.text))
        or "tab" not in table.form
    ):
        raise BadRow(f"more cells than the table's {len(table.columns)} columns")
    remark(f"cells past column {len(table.columns)} ignored")


def convert_row(record: Record | BadRow, table: Table, columns: Columns, remark: Remark) -> Example:
    if isinstance(record, BadRow):
        raise record
    if EXTRA in record:
        check_width(record, table, columns, remark)
    return whole_text_example(record, columns, remark)


def read_examples(table: Table, columns: Columns, report: Report, max_bad_share: float) -> Iterator[Example]:
    """Every row is either yielded or entered in `report`."""
    classes: set[str] = set()
    for line, record in table.rows():
        try:
            example = convert_row(record, table, columns, lambda remark, line=line: report.remark(line, remark))  # type: ignore[misc]
        except BadRow as problem:
            report.skip(line, str(problem))
            continue
        assert not isinstance(record, BadRow)
        if example["label"] is None and columns.label:
            report.remark(line, "no label")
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
        yield example
    report.require_mostly_good(max_bad_share)
