"""Read entities that are given as character spans of a raw text, as annotation tools write them, and make tags."""

import bisect
import unicodedata
from collections import Counter
from collections.abc import Iterator
from typing import Any

from selfpretrain.errors import InputError
from selfpretrain.tasks.tables import column_names
from selfpretrain.tasks.tables.columns import named
from selfpretrain.tasks.tables.labels import Example, Remark, class_name, text_of, written_list
from selfpretrain.tasks.tables.offsets import Span, better_unit, is_mention, nearest_occurrence, readings
from selfpretrain.tasks.tables.table import BadRow, NoText, Table
from selfpretrain_runtime.words import LINE_BREAK, WORD, WordRules, bounds_to_tag, word_bounds

# The keys under which various tools give a span's start, end, type and text
STARTS = ("start", "start_offset", "startOffset", "start_char", "begin")
ENDS = ("end", "end_offset", "endOffset", "end_char")
TYPES = ("label", "labels", "type", "entity", "entity_type", "entity_group", "tag")
MENTIONS = ("text", "name")

MIN_SHARE_INSIDE_WORDS = 0.05  # of the entities. If fewer begin or end inside a word, those are annotators' mistakes.
MIN_AFFIX_USES = 3  # for a prefix or suffix to be split from words
MAX_AFFIXES = 200  # prefixes, and as many suffixes

# --- Finding spans in a table


def first_of(item: dict[str, Any], keys: tuple[str, ...]) -> Any:
    """Return the value of the first of these keys that has one."""
    return next((item[key] for key in keys if item.get(key) is not None), None)


def spans_of(item: Any) -> list[Span]:
    """Parse a dict or a [start, end, label] into one span for each of its labels. Anything else gives []."""
    if isinstance(item, list | tuple) and len(item) == 3:
        item = dict(zip(("start", "end", "label"), item, strict=True))
    if not isinstance(item, dict):
        return []
    pair = item["span"] if isinstance(item.get("span"), list) else [first_of(item, STARTS), first_of(item, ENDS)]
    types = first_of(item, TYPES)
    labels = types if isinstance(types, list) else [types]
    if [type(offset) for offset in pair] != [int, int] or not all(isinstance(label, str) for label in labels):
        return []
    span = {"start": pair[0], "end": pair[1], "mention": first_of(item, MENTIONS)}
    return [span | {"label": class_name(label)} for label in labels if label.strip()]


def holds_spans(table: Table, column: str) -> bool:
    """Return whether most items in a column's lists are spans."""
    items = [item for cell in table.values(column) for item in written_list(cell) or []]
    return sum(bool(spans_of(item)) for item in items) > len(items) / 2


def span_columns(table: Table) -> list[str]:
    """Return the columns that hold spans, those with a usual name first."""
    ordered = dict.fromkeys(named(table, column_names.ENTITIES) + table.columns)
    return [column for column in ordered if holds_spans(table, column)]


def spans_after_emoji(table: Table, text_column: str, label_column: str) -> Iterator[tuple[int, Span, str]]:
    """Yield (line, span, text) for each span in the whole table whose two readings differ (see offsets.py)."""
    for line, record in table.rows():
        if isinstance(record, BadRow) or not isinstance(text := record.get(text_column), str) or text.isascii():
            continue
        for item in written_list(record.get(label_column)) or []:
            for span in spans_of(item):
                if len(set(readings(span, text).values())) > 1:
                    yield line, span, text


def find_offset_unit(table: Table, text_column: str, label_column: str) -> str | None:
    """Return the unit that the table's spans fit better, or else the one that its tool is known to use, or None."""
    unit = better_unit([(span, text) for _, span, text in spans_after_emoji(table, text_column, label_column)])
    return unit or (table.questions[label_column].offsets if label_column in table.questions else None)


def require_unambiguous_offsets(table: Table, text_column: str, label_column: str) -> None:
    """Refuse a table whose unit is unknown, if the place of some span depends on it."""
    for line, span, _ in spans_after_emoji(table, text_column, label_column):
        if not isinstance(span["mention"], str):  # the entity's own text would show which reading is right
            raise InputError(
                f"{table.source}, {table.unit} {line}: an entity follows an emoji, which tools count as one character "
                "or as two. Pass --offsets characters, or --offsets utf-16 for a tool that runs in a browser."
            )


# --- Reading one row's spans. `offsets` is the file's unit.


def character_bounds(span: Span, text: str, offsets: str | None, remark: Remark) -> tuple[int, int]:
    """Return a span's start and end in characters. Its mention, if it has one, outranks the file's unit."""
    bounds, mention, unit = readings(span, text), span["mention"], offsets or "characters"
    if isinstance(mention, str):
        fitting = [name for name in (unit, *bounds) if is_mention(text, *bounds[name], mention)]  # `unit` first
        if not fitting:
            # A tool may have counted each line end as two characters where the file has one, or the other way round.
            line_ends = text.count("\n", 0, span["end"] + 1)
            if (start := nearest_occurrence(text, mention, bounds[unit][0], line_ends)) is None:
                raise BadRow(
                    "an entity's offsets do not point at its text. They count from 0, and the end is exclusive"
                )
            remark("offsets that count line ends differently were corrected")
            return start, start + len(mention)
        unit = fitting[0]
    if bounds[unit] != bounds["characters"]:
        remark("offsets counted in UTF-16 were converted to characters")
    return bounds[unit]


def checked_span(span: Span, text: str, offsets: str | None, remark: Remark) -> tuple[int, int, str]:
    """Return (start, end, label) of a span that lies within the text, without any white space at its edges."""
    start, end = character_bounds(span, text, offsets, remark)
    words = list(WORD.finditer(text[start:end]))
    if not 0 <= start < end <= len(text) or not words:
        raise BadRow("an entity is empty, or lies outside the text")
    trimmed = start + words[0].start(), start + words[-1].end()
    if trimmed != (start, end):
        remark("spaces at the edge of an entity were left out of it")
    return *trimmed, span["label"]


def read_spans(cell: Any, text: str, offsets: str | None, remark: Remark) -> list[Span]:
    """Return the spans in a cell, sorted and without duplicates."""
    items = written_list(cell)
    if items is None or not all(map(spans_of, items)):
        raise BadRow("its entities are not a list of start, end and label")
    found = {checked_span(span, text, offsets, remark) for item in items for span in spans_of(item)}
    return [{"start": start, "end": end, "label": label} for start, end, label in sorted(found)]


def tags_for(spans: list[Span], bounds: list[tuple[int, int]], remark: Remark) -> list[str]:
    """Return a BIO tag for each word, given by its `bounds`.

    Tags cannot express spans that overlap or that cut a word. A tagger learns the tags, but is scored on the spans.
    """
    tags = ["O"] * len(bounds)
    starts, ends = zip(*bounds, strict=True)
    for span in sorted(spans, key=lambda span: span["start"] - span["end"]):  # longest first
        first, after = bisect.bisect_right(ends, span["start"]), bisect.bisect_left(starts, span["end"])
        if any(tag != "O" for tag in tags[first:after]):
            remark("entities overlap or share a word; the longest is learnt, and all are scored")
            continue
        if (starts[first], ends[after - 1]) != (span["start"], span["end"]):
            remark("an entity cuts a word; it is learnt with the whole word, and scored as given")
        tags[first:after] = [f"B-{span['label']}"] + [f"I-{span['label']}"] * (after - first - 1)
    return tags


# --- Splitting a raw text into words


def common_affixes(counts: Counter[str]) -> list[str]:
    """Return the frequent affixes, each with its accents both composed and decomposed.

    They are stored with the model, so those with a digit are left out: one may be part of somebody's private number.
    """
    common = [affix for affix, count in counts.most_common(MAX_AFFIXES) if affix and count >= MIN_AFFIX_USES]
    without_digits = [affix for affix in common if not any(map(str.isdigit, affix))]
    return sorted({unicodedata.normalize(form, affix) for affix in without_digits for form in ("NFC", "NFD")})


def learn_word_rules(table: Table, text_column: str, label_column: str, offsets: str | None) -> WordRules | None:
    """Return how to split texts into words so that tags can end where the file's entities do. None if plain words do.

    The rules can make each line break a word, and split off the prefixes and suffixes that entities often leave out,
    such as the particle after a Korean name.
    """
    prefixes, suffixes = Counter[str](), Counter[str]()
    entities, inside_words, has_line_breaks = 0, 0, False
    for record in table.sample:
        try:
            text = text_of(record.get(text_column), strip=False)
            spans = read_spans(record.get(label_column), text, offsets, remark=lambda _: None)
        except BadRow:
            continue
        has_line_breaks |= LINE_BREAK in text.strip()
        bounds = word_bounds(text)
        for span in spans:
            first = bounds[bisect.bisect_right(bounds, span["start"], key=lambda word: word[1])]
            last = bounds[bisect.bisect_left(bounds, span["end"], key=lambda word: word[0]) - 1]
            prefix, suffix = text[first[0] : span["start"]], text[span["end"] : last[1]]
            prefixes[prefix] += 1
            suffixes[suffix] += 1
            entities += 1
            inside_words += bool(prefix or suffix)
    rules = {"line_breaks": has_line_breaks, "prefixes": common_affixes(prefixes), "suffixes": common_affixes(suffixes)}
    if inside_words < MIN_SHARE_INSIDE_WORDS * entities:
        rules |= {"prefixes": [], "suffixes": []}
    return rules if any(rules.values()) else None


def span_example(text: str, cell: Any, offsets: str | None, rules: WordRules | None, remark: Remark) -> Example:
    """Return the NER example for a raw text and its cell of spans.

    How the text is split into words never depends on its own spans, or a test text would give its answers away.
    """
    if not (bounds := bounds_to_tag(text, rules)):
        raise NoText("no words")
    example: Example = {"tokens": [text[start:end] for start, end in bounds], "raw": text, "label": None}
    if cell is None:
        return example
    spans = read_spans(cell, text, offsets, remark)
    return example | {"entities": spans, "label": tags_for(spans, bounds, remark)}
