"""Lay tokenised text out as sequences. What does not fit carries on into the next sequence: no token is lost.

`length` counts the special tokens, so one segment has room for `length - 2` tokens, and two for `length - 3`.
"""

import random
import re
from collections import deque
from collections.abc import Iterable, Iterator

Line = list[int]  # the token ids of one text or sentence
Segments = tuple[Line, Line]  # A and B, laid out as [CLS] A [SEP], and then B [SEP] if B has tokens

# A sentence ends at 。！？, or before a space at ! or ?, or at a dot after two letters, a space, a digit, a quote mark
# or a bracket. The pattern starts with the punctuation and then looks behind, as that is much faster.
SENTENCE_END = re.compile(r"[.!?。！？](?:(?<=[。！？])|(?:(?<=[^\W\d_]{2}\.)|(?<=[!?])|(?<=[ \d\"')]\.))(?=\s))")
SHORT_SHARE, SINGLE_SHARE = 0.05, 0.1  # of ELECTRA's sequences: those of a random length, and those with one segment


def sentences(text: str) -> list[str]:
    """Split at line breaks and sentence-ending marks, but not after an initial."""
    lines = SENTENCE_END.sub(lambda mark: mark[0] + "\n", text).split("\n")
    return [sentence for line in lines if (sentence := line.strip())]


def one_example_each(rows: Iterable[list[Line]], length: int) -> Iterator[Segments]:
    """Start a new sequence for each row. Its first text is segment A and the rest B, as in finetuning."""
    for first, *rest in rows:
        second = [token for line in rest for token in line]
        while first or second:
            if not first:
                first, second = second, []
            room = max(0, length - 3 - len(first))
            yield first[: length - 2], second[:room]
            first, second = first[length - 2 :], second[room:]


def pack_lines(lines: Iterable[Line], length: int, end: int) -> Iterator[Segments]:
    """Pack as RoBERTa does: whole lines, each closed by the token `end`, for as long as they fit."""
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
    """Pack as ELECTRA does.

    5% of the sequences aim for a random length, and 10% have one segment. The rest are split into two near the middle.
    """
    rng = random.Random(seed)
    # A very long line comes in parts, so that its remainder is not copied whole for every sequence.
    source = (line[start : start + 4 * length] for line in lines for start in range(0, len(line), 4 * length))
    waiting: deque[Line] = deque()  # what did not fit into earlier sequences
    target = length
    while True:
        taken: list[Line] = []
        total = 0
        while total < target and (line := waiting.popleft() if waiting else next(source, None)):
            taken.append(line)
            total += len(line)
        if not taken:
            return
        first_target = total + 1 if rng.random() < SINGLE_SHARE else (target - 3) // 2
        first: Line = []
        second: Line = []
        for line in taken:
            fits = not first or len(first) + len(line) < first_target
            joins_first = not second and (fits or (len(first) < first_target and rng.random() < 0.5))
            (first if joins_first else second).extend(line)
        room = max(0, length - 3 - len(first))
        yield first[: length - 2], second[:room]
        waiting.extend(rest for rest in (first[length - 2 :], second[room:]) if rest)
        target = rng.randint(5, length) if rng.random() < SHORT_SHARE else length
