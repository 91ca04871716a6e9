"""Requests that arrive while the model is busy are predicted together. A large one takes turns with the others."""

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

ROWS_A_BATCH, WORK_A_BATCH = 128, 20_000  # work is in characters


@dataclass
class Call:
    rows: list[Any]
    work: int
    wishes: PredictOptions
    answer: "asyncio.Future[list[Prediction]]"


def in_turns(rows: list[Any], work: list[int]) -> Iterator[tuple[list[Any], int]]:
    """Cut a request into parts that each fit in a batch, and yield each with its work."""
    part: list[Any] = []
    total = 0
    for row, own in zip(rows, work, strict=True):
        if part and (len(part) == ROWS_A_BATCH or total + own > WORK_A_BATCH):
            yield part, total
            part, total = [], 0
        part.append(row)
        total += own
    yield part, total


class Batcher:
    def __init__(self, predictor: Predictor) -> None:
        self.predictor, self.waiting = predictor, deque[Call]()
        self.worker: asyncio.Task[None] | None = None

    async def predict(self, rows: list[Any], work: list[int], wishes: PredictOptions) -> list[Prediction]:
        """If this is cancelled, the rows that have not had their turn are never computed."""
        answers = []
        for part, own_work in in_turns(rows, work):
            self.waiting.append(call := Call(part, own_work, wishes, asyncio.get_running_loop().create_future()))
            if not self.worker or self.worker.done():
                self.worker = asyncio.create_task(self.work())
            answers += await call.answer
        return answers

    def next_batch(self) -> list[Call]:
        self.waiting = deque(call for call in self.waiting if not call.answer.cancelled())
        calls: list[Call] = []
        rows = work = 0
        while self.waiting:
            call = self.waiting[0]
            rows, work = rows + len(call.rows), work + call.work
            if calls and (call.wishes != calls[0].wishes or rows > ROWS_A_BATCH or work > WORK_A_BATCH):
                break
            calls.append(self.waiting.popleft())
        return calls

    async def work(self) -> None:
        while calls := self.next_batch():
            rows = [row for call in calls for row in call.rows]
            answers = iter(await asyncio.to_thread(self.answers, rows, calls[0].wishes))
            for call in calls:
                own = [next(answers) for _ in call.rows]
                if not call.answer.cancelled():
                    call.answer.set_result(own)

    def answers(self, rows: list[Any], wishes: PredictOptions) -> list[Prediction]:
        """A row on which the model fails costs the others nothing."""
        try:
            return self.predictor.predict(rows, **asdict(wishes))
        except Exception as error:
            if len(rows) != 1:
                return [answer for row in rows for answer in self.answers([row], wishes)]
            log.error("The model failed on a row, with %s.", type(error).__name__)  # its message may quote the text
            return [{"prediction": None, "error": "the model failed on it"}]
