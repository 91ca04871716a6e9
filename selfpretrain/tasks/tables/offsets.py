"""The unit of a character span's offsets.

Python counts an emoji as one character. A tool that runs in a browser counts UTF-16 code units, of which an emoji has
two. So every span after an emoji has two readings, named as in `--offsets`: `characters` and `utf-16`.
"""

from typing import Any

from selfpretrain_runtime.words import word_bounds

# `start`, `end` (exclusive) and `label`. While a file is being read, `mention` has the span's text, or None.
Span = dict[str, Any]


def from_utf16(text: str, offset: int) -> int:
    """Convert an offset in UTF-16 code units to one in characters. An offset past the end stays past the end."""
    encoded = text.encode("utf-16-le", "replace")
    return len(encoded[: 2 * offset].decode("utf-16-le", "ignore")) + max(0, offset - len(encoded) // 2)


def readings(span: Span, text: str) -> dict[str, tuple[int, int]]:
    """Return a span's start and end in characters, for each unit that its offsets may be in."""
    start, end = span["start"], span["end"]
    return {"characters": (start, end), "utf-16": (from_utf16(text, start), from_utf16(text, end))}


def is_mention(text: str, start: int, end: int, mention: str) -> bool:
    """Return whether `text[start:end]` has the mention's words. In a mention, Label Studio escapes line ends."""
    return end <= len(text) and text[start:end].split() in (mention.split(), mention.replace("\\n", "\n").split())


def wrong_ends(span: Span, text: str, start: int, end: int) -> int:
    """Return how many ends of one reading look wrong: by the span's mention, or else by not lying at a word's edge."""
    if isinstance(span["mention"], str):
        return 0 if is_mention(text, start, end, span["mention"]) else 2
    bounds = word_bounds(text)
    return all(start != word_start for word_start, _ in bounds) + all(end != word_end for _, word_end in bounds)


def better_unit(spans: list[tuple[Span, str]]) -> str | None:
    """Return the unit that fits these spans better, each with its text. None if the two fit equally well."""
    for_characters = 0  # how many more ends look wrong as UTF-16 than as characters
    for span, text in spans:
        as_characters, as_utf16 = readings(span, text).values()
        if as_characters != as_utf16:
            for_characters += wrong_ends(span, text, *as_utf16) - wrong_ends(span, text, *as_characters)
    if not for_characters:
        return None
    return "characters" if for_characters > 0 else "utf-16"


def nearest_occurrence(text: str, wanted: str, start: int, max_distance: int) -> int | None:
    """Return where `wanted` occurs closest to `start`. None if that is too far, or if two places are equally close."""
    for distance in range(max_distance + 1):
        offsets = {offset for offset in (start - distance, start + distance) if offset >= 0}
        if found := [offset for offset in offsets if text.startswith(wanted, offset)]:
            return found[0] if len(found) == 1 else None
    return None
