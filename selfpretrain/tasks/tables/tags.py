"""Entity tags: every common scheme is read as BIO."""

import re

from selfpretrain.tasks.tables.table import BadRow

MARKED = re.compile(r"(?P<mark>[BIESLUM])[-_](?P<entity>\S.*)")
MARK_LAST = re.compile(r"(?P<entity>\S+)-(?P<mark>[BI])")
TAG = re.compile(r"[BIO]|[BIESLUM][-_]\S.*|\S+-[BI]")
BARE = re.compile(r"[^\W\d_][\w ./-]*")
OUTSIDE = "outside the BIO, IOB1, BIOES, BILOU and BMES schemes"


def are_bare(tags: list[str]) -> bool:
    """Types with no prefix. Without O, they would be parts of speech or classes."""
    types = [tag for tag in tags if tag != "O"]
    bare = sum(bool(BARE.fullmatch(tag)) and not TAG.fullmatch(tag) for tag in types)
    return bare > 2 / 3 * len(types) and len(types) < 0.95 * len(tags)


def are_tags(cells: list[str]) -> bool:
    return are_bare(cells) or ("O" in cells and sum(bool(TAG.fullmatch(cell)) for cell in cells) > 0.9 * len(cells))


def parts_of(tag: str, number: int, bare: bool) -> tuple[str, str | None]:
    if bare and tag != "O" and BARE.fullmatch(tag):
        return "I", tag
    if tag in ("O", "B", "I"):
        return tag, None if tag == "O" else "ENTITY"
    if found := MARKED.fullmatch(tag) or MARK_LAST.fullmatch(tag):
        return found["mark"], found["entity"]
    raise BadRow(f"the tag of word {number} is {OUTSIDE}")


def as_bio(tags: list[str], bare: bool = False) -> list[str]:
    """The schemes agree once an inside tag that continues nothing counts as a beginning."""
    converted, open_type = [], None
    for number, tag in enumerate(tags, 1):
        mark, entity = parts_of(tag, number, bare)
        converted.append(tag if tag == "O" else f"{'I' if mark in 'IELM' and entity == open_type else 'B'}-{entity}")
        open_type = entity if mark in "BIM" else None
    return converted


def all_tags(found: list[str]) -> list[str]:
    """O first, then both tags of each entity type."""
    return ["O", *(f"{mark}-{entity}" for entity in sorted({tag[2:] for tag in found} - {""}) for mark in "BI")]


def from_brackets(cells: list[str]) -> list[str]:
    """OntoNotes writes `(ORG*`, `*`, `*)` for a span and `(GPE)` for one word."""
    tags, entity = [], None
    for cell in cells:
        if cell.startswith("(") == bool(entity) and (entity or cell.endswith(")")):
            raise BadRow("unbalanced entity brackets")
        if cell.startswith("("):
            entity = cell.strip("()*")
        tags.append(f"{'B' if cell.startswith('(') else 'I'}-{entity}" if entity else "O")
        if cell.endswith(")"):
            entity = None
    if entity:
        raise BadRow("unbalanced entity brackets")
    return tags
