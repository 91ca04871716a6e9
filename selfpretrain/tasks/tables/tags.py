"""Convert entity tags to BIO from the other common schemes, whether they are a file's or a checkpoint's."""

import re

from selfpretrain.errors import InputError
from selfpretrain.tasks.tables.table import BadRow
from selfpretrain_runtime.kinds.tags import Scheme

# A tag's mark says where its word is in an entity: B at the beginning, I or M inside, E or L at the end, S or U alone.
MARK_FIRST = re.compile(r"(?P<mark>[BIESLUM])[-_](?P<entity>\S.*)")  # B-PER
MARK_LAST = re.compile(r"(?P<entity>\S+)-(?P<mark>[BI])")  # PER-B
TAG = re.compile(r"[BIO]|[BIESLUM][-_]\S.*|\S+-[BI]")  # either of those, or a mark alone
BARE = re.compile(r"[^\W\d_][\w ./-]*")  # PER: a type with no mark
OUTSIDE = "outside the BIO, IOB1, BIOES, BILOU and BMES schemes"  # for messages about an unknown tag


def are_bare(tags: list[str]) -> bool:
    """Return whether tags are entity types with no mark. With hardly any O, they are parts of speech or classes."""
    types = [tag for tag in tags if tag != "O"]
    bare = sum(bool(BARE.fullmatch(tag)) and not TAG.fullmatch(tag) for tag in types)
    return bare > 2 / 3 * len(types) and len(types) < 0.95 * len(tags)


def are_tags(cells: list[str]) -> bool:
    """Return whether a column of single words holds entity tags, in any scheme."""
    return are_bare(cells) or ("O" in cells and sum(bool(TAG.fullmatch(cell)) for cell in cells) > 0.9 * len(cells))


def mark_and_type(tag: str, number: int, bare: bool) -> tuple[str, str | None]:
    """Split a tag into its mark and its entity type. `number` is its word's, for the error message."""
    if bare and tag != "O" and BARE.fullmatch(tag):
        return "I", tag  # so that neighbouring words of one type form one entity
    if tag in ("O", "B", "I"):
        return tag, None if tag == "O" else "ENTITY"
    if found := MARK_FIRST.fullmatch(tag) or MARK_LAST.fullmatch(tag):
        return found["mark"], found["entity"]
    raise BadRow(f"the tag of word {number} is {OUTSIDE}")


def as_bio(tags: list[str], bare: bool = False) -> list[str]:
    """Convert a sentence's tags to BIO. One rule serves all schemes: a tag that continues nothing begins an entity."""
    converted, open_type = [], None
    for number, tag in enumerate(tags, 1):
        mark, entity = mark_and_type(tag, number, bare)
        prefix = "I" if mark in "IELM" and entity == open_type else "B"
        converted.append("O" if tag == "O" else f"{prefix}-{entity}")
        open_type = entity if mark in "BIM" else None
    return converted


def all_tags(found: list[str]) -> list[str]:
    """Return a model's classes for these BIO tags: O, and then B- and I- for each entity type."""
    types = sorted({tag[2:] for tag in found} - {""})
    return ["O", *(f"{mark}-{entity}" for entity in types for mark in "BI")]


def in_bio(tags: list[str]) -> tuple[list[str], Scheme | None]:
    """Return a checkpoint's classes as BIO tags and, if they are in another scheme, how to convert its logits."""
    if all(tag == "O" or tag.startswith(("B-", "I-")) for tag in tags):
        return tags, None
    bare = not any(TAG.fullmatch(tag) for tag in tags if tag != "O")
    try:
        # What a tag is in BIO depends on the tag before it. The last row is for a sentence's first word.
        readings = [[as_bio([before, tag], bare)[1] for tag in tags] for before in (*tags, "O")]
    except BadRow:
        raise InputError(f"The model's tags ({', '.join(tags[:10])}) follow no known scheme.") from None
    classes = all_tags(readings[-1])
    return classes, Scheme(tags, [list(map(classes.index, row)) for row in readings])


def from_brackets(cells: list[str]) -> list[str]:
    """Convert OntoNotes' brackets to BIO. It writes `(ORG*`, `*`, `*)` for three words, and `(GPE)` for one."""
    tags, entity = [], None
    for cell in cells:
        opens, closes = cell.startswith("("), cell.endswith(")")
        if (opens and entity) or (closes and not opens and not entity):
            raise BadRow("unbalanced entity brackets")
        if opens:
            entity = cell.strip("()*")
        tags.append(f"{'B' if opens else 'I'}-{entity}" if entity else "O")
        if closes:
            entity = None
    if entity:
        raise BadRow("unbalanced entity brackets")
    return tags
