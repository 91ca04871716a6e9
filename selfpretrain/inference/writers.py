"""Write rows as CSV, TSV or JSON Lines, and vectors as a NumPy array."""

import contextlib
import csv
import json
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from selfpretrain.data.readers.annotation_tools.predictions import escape
from selfpretrain.data.readers.files import expand
from selfpretrain.errors import InputError
from selfpretrain.outputs import Outputs
from selfpretrain.tasks.tables.table import Record

SEPARATORS = {".csv": ",", ".tsv": "\t", ".jsonl": None}  # by the ending of an output

Write = Callable[[Record], Any]


def as_text(value: Any) -> str:
    """Return a value as text, decoding bytes, as which some Parquet writers store text."""
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def as_json_text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=as_text)


def spreadsheet_cell(value: Any) -> Any:
    """Return a value as a CSV cell that a spreadsheet will not run as a formula."""
    if value is None or value != value:  # NaN would be read back as the class `nan`
        return None
    if isinstance(value, int | float):
        return value
    return escape(as_json_text(value) if isinstance(value, list | dict) else as_text(value))


def writer_to(file: IO[str], columns: list[str], separator: str | None) -> Write:
    """Write any header, and return a function that writes one row. Without a separator, it writes JSON Lines."""
    if separator is None:
        return lambda row: print(as_json_text(row), file=file)
    # With all text quoted, a spreadsheet that guesses another separator cannot cut a formula out of a cell.
    writer = csv.writer(file, delimiter=separator, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(map(spreadsheet_cell, columns))
    known = set(columns)

    def write(row: Record) -> None:
        unforeseen = {key: value for key, value in row.items() if key not in known}
        cells = list(map(row.get, columns))
        if unforeseen:
            cells.append(unforeseen)
        writer.writerow(map(spreadsheet_cell, cells))

    return write


def check_output(outputs: Outputs, output: str | None, endings: Iterable[str] = SEPARATORS) -> None:
    """Refuse an output that may not be written, or whose ending is no known format."""
    if output is not None:
        outputs.check(Path(output))
        if Path(output).suffix.lower() not in endings:
            raise InputError(f"--output: {output} must end in {', '.join(endings)}.")


def outputs_for(
    command: str, model: str, source: str, output: str | None, overwrite: bool, endings: Iterable[str] = SEPARATORS
) -> Outputs:
    """Return the `Outputs` of a command that applies `model` to `source`, after checking `output`."""
    outputs = Outputs(command, [Path(model), *expand([source])], overwrite)
    check_output(outputs, output, endings)
    return outputs


@contextlib.contextmanager
def row_writer(outputs: Outputs, output: str | None, columns: list[str], as_json: bool) -> Iterator[Write]:
    """Yield a function that writes one row. `as_json` picks the format of standard output."""
    if output is None:
        yield writer_to(sys.stdout, columns, None if as_json else ",")
        return
    with outputs.file(Path(output)) as partial:
        with partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            yield writer_to(file, columns, SEPARATORS[Path(output).suffix.lower()])


@contextlib.contextmanager
def array_writer(outputs: Outputs, output: str, width: int) -> Iterator[Callable[[np.ndarray], Any]]:
    """Yield a function that appends rows to a .npy file. NumPy pads its header, so their number is filled in last."""
    with outputs.file(Path(output)) as partial, partial.open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False}
        np.lib.format.write_array_header_1_0(file, header | {"shape": (0, width)})
        start = file.tell()
        yield lambda rows: file.write(rows.astype("<f4").tobytes())
        count = (file.tell() - start) // (4 * width)
        file.seek(0)
        np.lib.format.write_array_header_1_0(file, header | {"shape": (count, width)})
