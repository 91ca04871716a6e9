"""Detect which annotation tool wrote a table, and reshape the table to have one example in each row."""

from selfpretrain.config.schema import Data
from selfpretrain.data.readers.annotation_tools import doccano, label_studio, label_studio_flat, prodigy, spacy
from selfpretrain.data.readers.annotation_tools.answers import Export, export_table
from selfpretrain.data.readers.annotation_tools.predictions import before_prediction
from selfpretrain.data.readers.annotation_tools.word_rows import word_rows_table
from selfpretrain.data.readers.nested import unnest
from selfpretrain.tasks.tables.prediction_columns import added_columns
from selfpretrain.tasks.tables.table import Table


def read_export(table: Table, options: Data, classes: list[str]) -> Export | None:
    """Return the annotations of a table that one of the tools wrote, or None for any other table.

    It is None too if the user asks for a column of predictions as the label.
    """
    if set(options.label_column_name or []) & set(added_columns(table.columns)):
        return None
    if label_studio_flat.is_flat(table):
        return label_studio_flat.read_flat(table, options)
    table = before_prediction(table)
    if prodigy.is_prodigy(table) and options.label_column_name != ["answer"]:
        return prodigy.read_prodigy(table, classes)
    if doccano.is_doccano(table):
        return doccano.read_doccano(table, options)
    return spacy.read_spacy(table) if spacy.is_spacy(table) else None


def one_example_a_row(table: Table, options: Data, with_labels: bool = True, classes: list[str] | None = None) -> Table:
    """Return a table with one row for each example, whatever tool wrote it or however it is nested.

    `with_labels` is false for prediction. A table whose rows already have their text then stays as it is, so that all
    its cells reach the output. `classes` are those of the training file, if this is a later one.
    """
    if table.fixed_columns:
        return table
    if label_studio.is_tasks(table):
        return export_table(table, label_studio.read_tasks(table, options), options)
    if spacy.is_version_2(table):
        table = spacy.version_2_table(table, options.kind == "ner")
    elif with_labels and spacy.is_tagged(table):
        return spacy.tagged_table(table)
    if with_labels and (export := read_export(table, options, classes or options.labels or [])):
        return export_table(table, export, options)
    return word_rows_table(table, options) or unnest(table)
