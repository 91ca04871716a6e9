"""Lay tokenised text out as sequences. What does not fit carries on into the next sequence: no token is lost."""

import random
import re
from collections import deque
from collections.abc import Iterable, Iterator

Line = list[int]
Segments = tuple[Line, Line]  # laid out as START a END, then b END if b has tokens

# It opens with the marks themselves, so that the search can skip all else.
SENTENCE_END = re.compile(r"[.!?。！？](?:(?<=[。！？])|(?:(?<=[^\W\d_]{2}\.)|(?<=[!?])|(?<=[ \d\"')]\.))(?=\s))")
SHORT_SHARE, SINGLE_SHARE = 0.05, 0.1


def sentences(text: str) -> list[str]:
    """Split at line breaks and sentence-ending marks, but not after an initial."""
    lines = SENTENCE_END.sub(lambda mark: mark[0] + "\n", text).split("\n")
    return [sentence for line in lines if (sentence := line.strip())]


def one_example_each(rows: Iterable[list[Line]], length: int) -> Iterator[Segments]:
    """A row's first text is segment A and the rest segment B, as in finetuning."""
    for first, *rest in rows:
        second = [token for line in rest for token in line]
        while first or second:
            if not first:
                first, second = second, []
            room = max(0, length - 3 - len(first))
            yield first[: length - 2], second[:room]
            first, second = first[length - 2 :], second[room:]


def pack_lines(lines: Iterable[Line], length: int, end: int) -> Iterator[Segments]:
    """RoBERTa's rule: whole lines, each closed by the end token, while they fit."""
    block: Line = []
    for line in lines:
        for start in range(0, len(line), length - 2):
            piece = line[start : start + length - 2]
            if block and len(block) + 1 + len(piece) > length - 2:
                yield block, []
                block = []
            block += [end, *piece] if block else piece
    if block:
        yield block, []


def pack_segments(lines: Iterable[Line], length: int, seed: int) -> Iterator[Segments]:
    """ELECTRA's rules: 5% of blocks aim for a random length, 10% have one segment, the rest split near the middle."""
    dice = random.Random(seed)
    source = (line[start : start + 4 * length] for line in lines for start in range(0, len(line), 4 * length))
    waiting: deque[Line] = deque()
    target = length
    while True:
        taken: list[Line] = []
        total = 0
        while total < target and (line := waiting.popleft() if waiting else next(source, None)):
            taken.append(line)
            total += len(line)
        if not taken:
            return
        budget = total + 1 if dice.random() < SINGLE_SHARE else (target - 3) // 2
        first: Line = []
        second: Line = []
        for line in taken:
            fits = not first or len(first) + len(line) < budget
            joins_first = not second and (fits or (len(first) < budget and dice.random() < 0.5))
            (first if joins_first else second).extend(line)
        room = max(0, length - 3 - len(first))
        yield first[: length - 2], second[:room]
        waiting.extend(rest for rest in (first[length - 2 :], second[room:]) if rest)
        target = dice.randint(5, length) if dice.random() < SHORT_SHARE else length
