"""From a table to examples: find the text and the labels among its columns, and parse its cells.

The readers in `selfpretrain/data/readers/` turn every file format into a `Table`. `layouts.find_columns` then decides
how to read it, and `selfpretrain/data/examples.py` converts its rows one by one. Where a table could be read in two
ways, the code here never guesses: it raises an `InputError` that names the flag to pass.

    table.py                `Table`, and the `Report` in which its bad rows are counted. Start here.
    layouts.py              `find_columns`, which tries each kind of task on a table.
    columns.py              `Columns`, its result, and the rules that tell text and label columns from others.
    column_names.py         The usual names of such columns.
    prediction_columns.py   The columns that `predict` and `review` add, which must not be taken for labels.
    side_columns.py         The columns of `--features`, `--time` and `--weight`.
    label_formats.py        What a label column holds as a whole: classes, lists of classes or numbers.
    labels.py               Parsing a single cell.
    renames.py              `--rename OLD=NEW`.
    tags.py                 Entity tags in BIO and other schemes.
    spans.py, offsets.py    Entities as character spans.
"""
