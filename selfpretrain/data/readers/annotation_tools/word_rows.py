"""Read tables that have one word in each row. A column names the sentence, or else an empty row ends it."""

from collections.abc import Iterator, Sequence

from selfpretrain.config.schema import Data
from selfpretrain.errors import InputError
from selfpretrain.tasks.tables import column_names
from selfpretrain.tasks.tables.table import EXTRA, BadRow, Record, Rows, Table, is_blank
from selfpretrain.tasks.tables.tags import are_tags

# The names that each column may have, with the likeliest first.
WORDS = ("word", "words", "token", "tokens")
SENTENCES = [f"{name}{end}" for name in ("sentence", "sent") for end in ("id", "idx", "no", "num", "number", "")]
DOCUMENTS = ("docid", "documentid", "document", "doc")
TAGS = ("nertag", "nertags", "ner", "tag", "tags", "label", "labels", "entity", "bio", "iob")

Sentence = list[tuple[int, Record | BadRow]]  # the line number and the row of each word


def first_named(columns: list[str], names: Sequence[str]) -> str | None:
    """Return the column that matches the earliest of `names`, ignoring case and punctuation."""
    plain = column_names.plain
    return next((column for name in names for column in columns if plain(column) == plain(name)), None)


def is_header_of_words(cells: list[str]) -> bool:
    """Return whether a header has a column of words and a column of sentence ids."""
    return bool(first_named(cells, WORDS) and first_named(cells, SENTENCES))


def sentences(table: Table, keys: list[str], by_gaps: bool) -> Iterator[Sentence]:
    """Group the rows into sentences. One ends where a column in `keys` changes, or with `by_gaps` at an empty row.

    A sentence's id may stand at its first word only. A row that cannot be read belongs to the current sentence.
    """
    sentence: Sentence = []
    current: Record = {}
    for line, record in table.rows():
        cells = {} if isinstance(record, BadRow) else record
        given = {key: cells[key] for key in keys if not is_blank(cells.get(key))}
        if sentence and (current | given != current or (by_gaps and line > sentence[-1][0] + 1)):
            yield sentence
            sentence = []
        current |= given
        sentence.append((line, record))
    if sentence:
        yield sentence


def as_row(sentence: Sentence, word_column: str, tag_column: str | None) -> tuple[int, Record | BadRow]:
    """Return a sentence as one record of tokens and tags. One unreadable row makes it a bad row."""
    words, tags = [], []
    for line, record in sentence:
        if isinstance(record, BadRow) or EXTRA in record:
            return line, BadRow("its sentence has a row with a stray quote mark or separator")
        words.append(record.get(word_column))
        tags.append(record.get(tag_column or ""))
    return sentence[0][0], {"tokens": words, "tags": None if all(map(is_blank, tags)) else tags}


def word_rows_table(table: Table, options: Data) -> Table | None:
    """Return a table with a row for each sentence, or None if the table does not have a word in each row."""
    sentence_column = first_named(table.columns, SENTENCES)
    word_column = first_named(table.columns, options.text_column_names or [*WORDS, "text"])
    if word_column and column_names.plain(word_column) not in WORDS and sentence_column in (None, word_column):
        return None
    cells = table.values(word_column)[:200] if word_column else []
    # A cell that starts with [' or [" is a list of words, written as text.
    is_one_word = [isinstance(cell, str) and len(cell.split()) == 1 and cell[:2] not in ("['", '["') for cell in cells]
    if not word_column or options.kind not in (None, "ner") or sum(is_one_word) <= 0.9 * len(cells):
        return None
    given_column = first_named(table.columns, options.label_column_name or [])
    tagged = [column for column in table.columns if are_tags(list(map(str, table.values(column))))]
    tag_column = given_column or first_named(tagged, TAGS) or next(reversed(tagged), None)
    is_named = column_names.plain(word_column) in WORDS
    # With no column of tags, it takes `--kind ner`, sentence ids and a named column of words to be sure.
    if tag_column not in tagged and not (
        sentence_column and options.kind == "ner" and (is_named or options.text_column_names)
    ):
        return None
    keys = list(filter(None, [first_named(table.columns, DOCUMENTS), sentence_column]))
    if not keys and (ids := first_named(table.columns, ["id"])) and len(set(table.values(ids)[:2])) == 1:
        keys = [ids]  # an id that the first two words share is the sentence's
    if not keys and len(next(sentences(table, keys, by_gaps=True))) >= len(table.sample) > 200:
        raise InputError(
            f"{table.source} has one word a row, and nothing ends its sentences. "
            "Add a column sentence_id, or an empty row after each."
        )

    def rows() -> Rows:
        return (
            as_row(sentence, word_column, tag_column)
            for sentence in sentences(table, keys, by_gaps=not sentence_column)
        )

    form, columns = f"{table.form}, one word a row", ["tokens"]
    if tag_column:
        form, columns = f"{form}, tags in {tag_column}", ["tokens", "tags"]
    return Table(table.source, rows, form, columns, table.unit, fixed_columns=True)
