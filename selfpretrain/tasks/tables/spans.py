"""Entities given as character spans of a raw text, as annotation tools write them."""

import bisect
import unicodedata
from collections import Counter
from collections.abc import Iterator
from typing import Any

from selfpretrain.errors import InputError
from selfpretrain.tasks.tables import column_names
from selfpretrain.tasks.tables.columns import named
from selfpretrain.tasks.tables.labels import Example, Remark, class_name, text_of, written_list
from selfpretrain.tasks.tables.offsets import Span, find_offsets, is_mention, nearest, readings
from selfpretrain.tasks.tables.table import BadRow, NoText, Table
from selfpretrain_runtime.words import LINE_BREAK, WORD, WordRules, bounds_to_tag, word_bounds

STARTS = ("start", "start_offset", "startOffset", "start_char", "begin")
ENDS = ("end", "end_offset", "endOffset", "end_char")
TYPES = ("label", "labels", "type", "entity", "entity_type", "entity_group", "tag")
MENTIONS = ("text", "name")
LEAST_SHARE_CUTTING = 0.05  # of the entities. Where fewer cut a word, they are slips.
FEWEST_USES, MOST_AFFIXES = 3, 200  # of a prefix or a suffix


def first_of(item: dict[str, Any], keys: tuple[str, ...]) -> Any:
    return next((item[key] for key in keys if item.get(key) is not None), None)


def spans_of(item: Any) -> list[Span]:
    """One for each of the item's labels, and none if it is no span. `mention` is its text, where that is given."""
    if isinstance(item, list | tuple) and len(item) == 3:
        item = dict(zip(("start", "end", "label"), item, strict=True))
    if not isinstance(item, dict):
        return []
    pair = item["span"] if isinstance(item.get("span"), list) else [first_of(item, STARTS), first_of(item, ENDS)]
    labels = types if isinstance(types := first_of(item, TYPES), list) else [types]
    if [type(place) for place in pair] != [int, int] or not all(isinstance(label, str) for label in labels):
        return []
    place = {"start": pair[0], "end": pair[1], "mention": first_of(item, MENTIONS)}
    return [place | {"label": class_name(label)} for label in labels if label.strip()]


def holds_spans(table: Table, column: str) -> bool:
    items = [item for cell in table.values(column) for item in written_list(cell) or []]
    return sum(bool(spans_of(item)) for item in items) > len(items) / 2


def span_columns(table: Table) -> list[str]:
    """Those with a usual name come first."""
    ordered = dict.fromkeys(named(table, column_names.ENTITIES) + table.columns)
    return [column for column in ordered if holds_spans(table, column)]


def spans_after_emoji(table: Table, text: str, label: str) -> Iterator[tuple[int, Span, str]]:
    """Those whose place depends on how an emoji is counted, each with its line and its row's text."""
    for line, record in table.rows():
        if isinstance(record, BadRow) or not isinstance(own := record.get(text), str) or own.isascii():
            continue
        for item in written_list(record.get(label)) or []:
            for span in spans_of(item):
                if len(set(readings(span, own).values())) > 1:
                    yield line, span, own


def counting_of(table: Table, text: str, label: str) -> str | None:
    """How the file's offsets count an emoji."""
    fitting = find_offsets([(span, own) for _, span, own in spans_after_emoji(table, text, label)])
    return fitting or (table.questions[label].offsets if label in table.questions else None)


def require_one_reading(table: Table, text: str, label: str) -> None:
    """For a file in which nothing tells how an emoji is counted."""
    for line, span, _ in spans_after_emoji(table, text, label):
        if not isinstance(span["mention"], str):
            raise InputError(
                f"{table.source}, {table.unit} {line}: an entity follows an emoji, which tools count as one character "
                "or as two. Pass --offsets characters, or --offsets utf-16 for a tool that runs in a browser."
            )


def located(span: Span, text: str, offsets: str | None, remark: Remark) -> tuple[int, int]:
    """The span's own text, where it has one, outranks the way in which the rest of the file counts."""
    places, mention, chosen = readings(span, text), span["mention"], offsets or "characters"
    if isinstance(mention, str):
        fitting = [name for name in (chosen, *places) if is_mention(text, *places[name], mention)]
        if not fitting:
            reach = text.count("\n", 0, span["end"] + 1)
            if (start := nearest(text, mention, places[chosen][0], reach)) is None:
                raise BadRow(
                    "an entity's offsets do not point at its text. They count from 0, and the end is exclusive"
                )
            remark("offsets that count line ends differently were corrected")
            return start, start + len(mention)
        chosen = fitting[0]
    if places[chosen] != places["characters"]:
        remark("offsets counted in UTF-16 were converted to characters")
    return places[chosen]


def checked(span: Span, text: str, offsets: str | None, remark: Remark) -> tuple[int, int, str]:
    start, end = located(span, text, offsets, remark)
    words = list(WORD.finditer(text[start:end]))
    if not 0 <= start < end <= len(text) or not words:
        raise BadRow("an entity is empty, or lies outside the text")
    trimmed = start + words[0].start(), start + words[-1].end()
    if trimmed != (start, end):
        remark("spaces at the edge of an entity were left out of it")
    return *trimmed, span["label"]


def read_spans(cell: Any, text: str, offsets: str | None, remark: Remark) -> list[Span]:
    items = written_list(cell)
    if items is None or not all(map(spans_of, items)):
        raise BadRow("its entities are not a list of start, end and label")
    found = {checked(span, text, offsets, remark) for item in items for span in spans_of(item)}
    return [{"start": start, "end": end, "label": label} for start, end, label in sorted(found)]


def tags_for(spans: list[Span], bounds: list[tuple[int, int]], remark: Remark) -> list[str]:
    """What a tagger can learn of the spans. It is scored against the spans themselves."""
    tags, (starts, ends) = ["O"] * len(bounds), zip(*bounds, strict=True)
    for span in sorted(spans, key=lambda span: span["start"] - span["end"]):
        first, after = bisect.bisect_right(ends, span["start"]), bisect.bisect_left(starts, span["end"])
        if any(tag != "O" for tag in tags[first:after]):
            remark("entities overlap or share a word; the longest is learnt, and all are scored")
            continue
        if (starts[first], ends[after - 1]) != (span["start"], span["end"]):
            remark("an entity cuts a word; it is learnt with the whole word, and scored as given")
        tags[first:after] = [f"B-{span['label']}"] + [f"I-{span['label']}"] * (after - first - 1)
    return tags


def common_affixes(counts: Counter[str]) -> list[str]:
    """With their accents both composed and apart. One with a digit may be part of somebody's number."""
    common = [own for own, count in counts.most_common(MOST_AFFIXES) if own and count >= FEWEST_USES]
    letters = [own for own in common if not any(map(str.isdigit, own))]
    return sorted({unicodedata.normalize(form, own) for own in letters for form in ("NFC", "NFD")})


def learn_word_rules(table: Table, text_column: str, label_column: str, offsets: str | None) -> WordRules | None:
    """Return what a tagger needs beyond plain words to end its entities where the file's do, or None."""
    prefixes, suffixes, entities, cutting, has_line_breaks = Counter[str](), Counter[str](), 0, 0, False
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
            prefixes[prefix := text[first[0] : span["start"]]] += 1
            suffixes[suffix := text[span["end"] : last[1]]] += 1
            entities, cutting = entities + 1, cutting + bool(prefix or suffix)
    rules = {"line_breaks": has_line_breaks, "prefixes": common_affixes(prefixes), "suffixes": common_affixes(suffixes)}
    if cutting < LEAST_SHARE_CUTTING * entities:
        rules |= {"prefixes": [], "suffixes": []}
    return rules if any(rules.values()) else None


def span_example(text: str, cell: Any, offsets: str | None, rules: WordRules | None, remark: Remark) -> Example:
    """A row's words never depend on its own spans, or a test text would give its answers away."""
    if not (bounds := bounds_to_tag(text, rules)):
        raise NoText("no words")
    example: Example = {"tokens": [text[start:end] for start, end in bounds], "raw": text, "label": None}
    if cell is None:
        return example
    spans = read_spans(cell, text, offsets, remark)
    return example | {"entities": spans, "label": tags_for(spans, bounds, remark)}
