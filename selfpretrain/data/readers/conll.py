"""Read CoNLL column files: one word a line, with a blank line after each sentence."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from selfpretrain.config.schema import Data
from selfpretrain.data.readers.annotation_tools import label_studio
from selfpretrain.data.readers.files import lines, suffix
from selfpretrain.errors import InputError
from selfpretrain.tasks.tables.table import DOCUMENT, BadRow, Record, Rows, Table
from selfpretrain.tasks.tables.tags import BARE, OUTSIDE, TAG, are_bare, from_brackets

ONTONOTES_WORD, ONTONOTES_ENTITY = 3, 10  # column indices
ENTITY_CELL = re.compile(r"\*\)?|\([A-Z_]+[*)]")  # OntoNotes' brackets: (PERSON*, *, *) and (GPE)
HEADER_WORDS = {"word", "words", "token", "tokens", "form"}  # names of the first column, if the file has a header
LABEL_STUDIO_FILLER = " -X- _ "  # its export has this between the word and its tag, whose type may hold spaces


def split_line(line: str) -> list[str]:
    """Split a line into cells, at tabs if it has any and else at spaces. A no-break space never separates."""
    line = line.strip(" \t\n")
    if LABEL_STUDIO_FILLER in line:
        word, _, tag = line.partition(LABEL_STUDIO_FILLER)
        return [word, *LABEL_STUDIO_FILLER.split(), tag]
    return [cell.strip(" ") for cell in line.split("\t")] if "\t" in line else re.split(" +", line)


def word_rows(head: list[str]) -> list[list[str]]:
    """Return the cells of each line that holds a word, and not a comment or a document marker."""
    return [split_line(line) for line in head if line.strip() and not line.startswith(("#", "-DOCSTART-"))]


def is_ontonotes(rows: list[list[str]]) -> bool:
    marked = [len(cells) > ONTONOTES_ENTITY and ENTITY_CELL.fullmatch(cells[ONTONOTES_ENTITY]) for cells in rows]
    return sum(map(bool, marked)) > 0.9 * len(rows)


def find_tag_column(rows: list[list[str]]) -> int | None:
    """Return the index of the column of entity tags, or None.

    That is the last column of tags, as CoNLL-2003 has chunk tags before its entities. In a file that numbers its words
    it is the first, as the later ones hold nested entities. Only the last column may have bare tags: PER for B-PER.
    """
    width = Counter(map(len, rows)).most_common(1)[0][0]
    found = []
    for position in range(1, width):
        cells = [cells[position] for cells in rows if len(cells) > position]
        is_last = position == width - 1
        if sum(bool(TAG.fullmatch(cell)) for cell in cells) > 0.7 * len(cells) or (is_last and are_bare(cells[1:])):
            found.append(position)
    if not found:
        return None
    return found[0] if is_numbered(rows) else found[-1]


def is_numbered(rows: list[list[str]]) -> bool:
    """Return whether the first column holds numbers, and so the words are in the second."""
    return all(cells[0].isdigit() and len(cells) > 2 for cells in rows)


def looks_like_conll(path: Path, head: list[str]) -> bool:
    """Return whether a file's first lines are single words with entity tags."""
    if not (rows := word_rows(head)):
        return False
    if suffix(path).endswith("conll") or is_ontonotes(rows):
        return True
    if (column := find_tag_column(rows)) is None:
        return False
    tags = [cells[column] for cells in rows if len(cells) > column]
    has_prefixes = any("-" in tag and TAG.fullmatch(tag) for tag in tags) or set(tags) == {"O"}
    has_words = sum(" " in cells[0] for cells in rows) < len(rows) / 10
    return has_words and "O" in tags and (has_prefixes or has_blank_lines(head))


def has_blank_lines(head: list[str]) -> bool:
    return any(not line.strip() for line in "".join(head).strip().split("\n"))


def is_one_word_a_line(path: Path, head: list[str]) -> bool:
    """Return whether a file with no tags has a word on each line, and not a sentence.

    In a script without spaces a sentence looks like one word. There, only blank lines show that the lines are words.
    """
    rows = word_rows(head)[:20]
    # A comma within a word, unless that is a number, shows a CSV row.
    are_words = all(len(cells) == 1 and "," not in cells[0][1:-1].strip("0123456789,") for cells in rows)
    may_be_sentences = any(len(cells[0]) > 3 and max(cells[0]) > "\u0e00" for cells in rows)  # Thai or a later script
    return are_words and suffix(path) != ".csv" and (has_blank_lines(head) or not may_be_sentences)


def column_number(asked: list[str] | None, key: str) -> int | None:
    """Return the index of a column that the user gave by number.

    A column name is ignored, as it is meant for another format of the same data.
    """
    if asked and asked[0] == "0":
        raise InputError(f"--{key}: columns are numbered from 1.")
    return int(asked[0]) - 1 if asked and asked[0].isdigit() else None


def conll_table(path: Path, encoding: str, head: list[str], options: Data) -> Table:
    """Open a CoNLL file as a table with a row for each sentence. One malformed line makes its sentence a bad row."""
    if not (sample := word_rows(head)):
        raise InputError(f"{path}: no rows.")
    bracketed, width = is_ontonotes(sample), Counter(map(len, sample)).most_common(1)[0][0]
    word_column = column_number(options.text_column_names, "text_column_names")
    tag_column = column_number(options.label_column_name, "label_column_name")
    if word_column is None:
        word_column = ONTONOTES_WORD if bracketed else int(is_numbered(sample))
    if tag_column is None and width > word_column + 1:
        tag_column = ONTONOTES_ENTITY if bracketed else find_tag_column(sample) or width - 1
    tag_pattern = TAG
    if bracketed:
        tag_pattern = ENTITY_CELL
    elif tag_column is not None and are_bare([cells[tag_column] for cells in sample[1:] if len(cells) > tag_column]):
        tag_pattern = BARE
    # Where no empty line ends a sentence, the first column may number the sentences, and not their words.
    has_sentence_ids = (
        is_numbered(sample) and not has_blank_lines(head) and len({cells[0] for cells in sample[:2]}) == 1
    )

    def is_word(line: str, cells: list[str]) -> bool:
        """Return whether a line holds a word, and not a comment. A hashtag is known by having a tag."""
        if not line.startswith("#"):
            return True
        if tag_column is None:
            return len(cells) == 1
        if bracketed or len(cells) != width or tag_column >= width:
            return False
        return bool(tag_pattern.fullmatch(cells[tag_column])) or (cells[0] != "#" and "\t" in line)

    def sentences() -> Iterator[list[tuple[int, list[str]]]]:
        """Yield each sentence as the line number and the cells of each of its words."""
        sentence: list[tuple[int, list[str]]] = []
        for number, line in enumerate(lines(path, encoding), 1):
            cells = split_line(line)
            if line[0] in " \t" and len(cells) == width - 1 and word_column == 0:  # the word is a space
                cells.insert(0, "")
            if has_sentence_ids and sentence and cells[0] != sentence[-1][1][0]:  # the previous word's first cell
                yield sentence
                sentence = []
            if not line.strip() or line.startswith("-DOCSTART-"):
                if sentence:
                    yield sentence
                sentence = []
            elif number == 1 and cells[0].lower() in HEADER_WORDS and tag_column and not TAG.fullmatch(cells[-1]):
                continue  # a header
            elif is_word(line, cells):
                sentence.append((number, cells))
        if sentence:
            yield sentence

    def as_row(sentence: list[tuple[int, list[str]]]) -> tuple[int, Record | BadRow]:
        for number, cells in sentence:
            if len(cells) <= max(word_column, tag_column or 0) or (not bracketed and len(cells) != width):
                return number, BadRow(f"its sentence has a line without the usual {width} columns")
            if tag_column is not None and not tag_pattern.fullmatch(cells[tag_column]):
                return number, BadRow(f"its sentence has a tag {OUTSIDE}")
        record: Record = {"tokens": [cells[word_column] for _, cells in sentence]}
        if bracketed:
            record[DOCUMENT] = sentence[0][1][0]  # the first word's first cell
        try:
            if tag_column is not None:
                tags = [cells[tag_column] for _, cells in sentence]
                record["tags"] = from_brackets(tags) if bracketed else tags
        except BadRow as problem:
            return sentence[0][0], problem
        return sentence[0][0], record

    def rows() -> Rows:
        return map(as_row, sentences())

    form = f"CoNLL, words in column {word_column + 1}"
    if tag_column is None:
        return Table(str(path), rows, form, ["tokens"], fixed_columns=True)
    table = Table(str(path), rows, f"{form}, tags in column {tag_column + 1}", ["tokens", "tags"], fixed_columns=True)
    is_label_studio = any(LABEL_STUDIO_FILLER in line for line in head[:5])
    return label_studio.conll_export(table, options) if is_label_studio else table
