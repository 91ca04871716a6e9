"""Dynamic batching: requests that arrive while the model is busy are predicted together. A large one takes turns."""

import asyncio
import logging
from collections import deque
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from selfpretrain_runtime.kinds.decoder import Prediction
from selfpretrain_runtime.labelling import PredictOptions
from selfpretrain_runtime.serving.predictor import Predictor

log = logging.getLogger(__name__)

ROWS_A_BATCH, WORK_A_BATCH = 128, 20_000  # work is in characters to read, as `work.py` estimates it


@dataclass
class Call:
    """A request, or a part of one, that waits for its turn."""

    rows: list[Any]
    work: int
    options: PredictOptions
    answer: "asyncio.Future[list[Prediction]]"


def in_turns(rows: list[Any], work: list[int]) -> Iterator[tuple[list[Any], int]]:
    """Split a request into parts that each fit in a batch, and yield each with its work."""
    part: list[Any] = []
    total = 0
    for row, row_work in zip(rows, work, strict=True):
        if part and (len(part) == ROWS_A_BATCH or total + row_work > WORK_A_BATCH):
            yield part, total
            part, total = [], 0
        part.append(row)
        total += row_work
    yield part, total


class Batcher:
    """Queues the calls, and has one background task predict them batch by batch."""

    def __init__(self, predictor: Predictor) -> None:
        self.predictor, self.waiting = predictor, deque[Call]()
        self.worker: asyncio.Task[None] | None = None

    async def predict(self, rows: list[Any], work: list[int], options: PredictOptions) -> list[Prediction]:
        """Return one request's answers. If it is cancelled, the rows that still wait are never computed.

        Its parts are queued one at a time, so that other requests get their turn in between.
        """
        answers = []
        for part, part_work in in_turns(rows, work):
            self.waiting.append(call := Call(part, part_work, options, asyncio.get_running_loop().create_future()))
            if not self.worker or self.worker.done():
                self.worker = asyncio.create_task(self.work())
            answers += await call.answer
        return answers

    def next_batch(self) -> list[Call]:
        """Take from the queue as many calls with the same options as fit in one batch."""
        self.waiting = deque(call for call in self.waiting if not call.answer.cancelled())
        calls: list[Call] = []
        rows = work = 0
        while self.waiting:
            call = self.waiting[0]
            rows, work = rows + len(call.rows), work + call.work
            if calls and (call.options != calls[0].options or rows > ROWS_A_BATCH or work > WORK_A_BATCH):
                break
            calls.append(self.waiting.popleft())
        return calls

    async def work(self) -> None:
        """Predict batches in another thread until the queue is empty."""
        while calls := self.next_batch():
            rows = [row for call in calls for row in call.rows]
            answers = iter(await asyncio.to_thread(self.answers, rows, calls[0].options))
            for call in calls:
                call_answers = [next(answers) for _ in call.rows]
                if not call.answer.cancelled():
                    call.answer.set_result(call_answers)

    def answers(self, rows: list[Any], options: PredictOptions) -> list[Prediction]:
        """Predict a batch. If that fails, each row is tried alone, so that one bad row costs the others nothing."""
        try:
            return self.predictor.predict(rows, **asdict(options))
        except Exception as error:
            if len(rows) != 1:
                return [answer for row in rows for answer in self.answers([row], options)]
            log.error("The model failed on a row, with %s.", type(error).__name__)  # its message may quote the text
            return [{"prediction": None, "error": "the model failed on it"}]
