"""Tools count the characters of a text in different ways."""

from typing import Any

from selfpretrain_runtime.words import word_bounds

Span = dict[str, Any]  # start, end and label. The end is exclusive


def from_utf16(text: str, place: int) -> int:
    """Tools that run in a browser count an emoji as two characters."""
    encoded = text.encode("utf-16-le", "replace")
    return len(encoded[: 2 * place].decode("utf-16-le", "ignore")) + max(0, place - len(encoded) // 2)


def readings(span: Span, text: str) -> dict[str, tuple[int, int]]:
    """By the values of the key `offsets`."""
    places = span["start"], span["end"]
    return {"characters": places, "utf-16": (from_utf16(text, places[0]), from_utf16(text, places[1]))}


def is_mention(text: str, start: int, end: int, mention: str) -> bool:
    """Label Studio writes a line end in a span's text as a backslash and an n."""
    return end <= len(text) and text[start:end].split() in (mention.split(), mention.replace("\\n", "\n").split())


def misfits(span: Span, text: str, start: int, end: int) -> int:
    """The span's text tells which reading is right. Without it, the right one begins and ends with a word."""
    if isinstance(span["mention"], str):
        return 2 * (not is_mention(text, start, end, span["mention"]))
    bounds = word_bounds(text)
    return all(start != own for own, _ in bounds) + all(end != own for _, own in bounds)


def find_offsets(spans: list[tuple[Span, str]]) -> str | None:
    """The reading that fits a file's spans better. None if nothing tells."""
    lead = 0
    for span, text in spans:
        as_characters, as_utf16 = readings(span, text).values()
        if as_characters != as_utf16:
            lead += misfits(span, text, *as_utf16) - misfits(span, text, *as_characters)
    return "characters" if lead > 0 else "utf-16" if lead < 0 else None


def nearest(text: str, wanted: str, start: int, reach: int) -> int | None:
    """The closest place within `reach` of `start` at which `wanted` stands; None if there is none, or a tie."""
    for distance in range(reach + 1):
        places = {place for place in (start - distance, start + distance) if place >= 0}
        if found := [place for place in places if text.startswith(wanted, place)]:
            return found[0] if len(found) == 1 else None
    return None
