"""Tables with one word a row. A column names the sentence, or else an empty row ends it."""

from collections.abc import Iterator

from selfpretrain.config.schema import Data
from selfpretrain.errors import InputError
from selfpretrain.tasks.tables import column_names
from selfpretrain.tasks.tables.table import EXTRA, BadRow, Record, Rows, Table, is_blank
from selfpretrain.tasks.tables.tags import are_tags

WORDS = ("word", "words", "token", "tokens")
SENTENCES = [f"{name}{end}" for name in ("sentence", "sent") for end in ("id", "idx", "no", "num", "number", "")]
DOCUMENTS = ("docid", "documentid", "document", "doc")
TAGS = ("nertag", "nertags", "ner", "tag", "tags", "label", "labels", "entity", "bio", "iob")

Sentence = list[tuple[int, Record | BadRow]]


def first_named(columns: list[str], wanted: tuple[str, ...] | list[str]) -> str | None:
    return next(
        (column for name in wanted for column in columns if column_names.plain(column) == column_names.plain(name)),
        None,
    )


def is_header_of_words(cells: list[str]) -> bool:
    return bool(first_named(cells, WORDS) and first_named(cells, SENTENCES))


def sentences(table: Table, keys: list[str], by_gaps: bool) -> Iterator[Sentence]:
    """The sentence's name may stand at its first word only. A row that cannot be read belongs to the open sentence."""
    sentence: Sentence = []
    current: dict[str, object] = {}
    for line, record in table.rows():
        given = (
            {} if isinstance(record, BadRow) else {key: record[key] for key in keys if not is_blank(record.get(key))}
        )
        if sentence and (current | given != current or (by_gaps and line > sentence[-1][0] + 1)):
            yield sentence
            sentence = []
        current |= given
        sentence.append((line, record))
    if sentence:
        yield sentence


def as_row(sentence: Sentence, word: str, tag: str | None) -> tuple[int, Record | BadRow]:
    words, tags = [], []
    for line, record in sentence:
        if isinstance(record, BadRow) or EXTRA in record:
            return line, BadRow("its sentence has a row with a stray quote mark or separator")
        words.append(record.get(word))
        tags.append(record.get(tag or ""))
    return sentence[0][0], {"tokens": words, "tags": None if all(map(is_blank, tags)) else tags}


def word_rows_table(table: Table, options: Data) -> Table | None:
    """None for any other table."""
    sentence = first_named(table.columns, SENTENCES)
    word = first_named(table.columns, options.text_column_names or [*WORDS, "text"])
    if word and column_names.plain(word) not in WORDS and sentence in (None, word):
        return None
    cells = table.values(word)[:200] if word else []
    is_one_word = [isinstance(cell, str) and len(cell.split()) == 1 and cell[:2] not in ("['", '["') for cell in cells]
    if not word or options.kind not in (None, "ner") or sum(is_one_word) <= 0.9 * len(cells):
        return None
    asked = first_named(table.columns, options.label_column_name or [])
    tagged = [column for column in table.columns if are_tags(list(map(str, table.values(column))))]
    tag = asked or first_named(tagged, TAGS) or next(reversed(tagged), None)
    is_named = column_names.plain(word) in WORDS
    if tag not in tagged and not (sentence and options.kind == "ner" and (is_named or options.text_column_names)):
        return None
    keys = list(filter(None, [first_named(table.columns, DOCUMENTS), sentence]))
    if not keys and (ids := first_named(table.columns, ["id"])) and len(set(table.values(ids)[:2])) == 1:
        keys = [ids]
    if not keys and len(next(sentences(table, keys, True))) >= len(table.sample) > 200:
        raise InputError(
            f"{table.source} has one word a row, and nothing ends its sentences. "
            "Add a column sentence_id, or an empty row after each."
        )

    def rows() -> Rows:
        return (as_row(own, word, tag) for own in sentences(table, keys, by_gaps=not sentence))

    form = f"{table.form}, one word a row" + f", tags in {tag}" * bool(tag)
    return Table(table.source, rows, form, ["tokens"] + ["tags"] * bool(tag), table.unit, fixed_columns=True)
