"""Requests that arrive while the model is busy are predicted together."""

import asyncio
import logging
from collections import deque
from dataclasses import asdict, dataclass
from typing import Any

from selfpretrain_runtime.kinds.decoder import Prediction
from selfpretrain_runtime.labelling import Wishes
from selfpretrain_runtime.serving.predictor import Predictor

log = logging.getLogger(__name__)

ROWS_A_BATCH = 128  # a larger request goes alone


@dataclass
class Call:
    rows: list[Any]
    wishes: Wishes
    answer: "asyncio.Future[list[Prediction]]"


class Batcher:
    def __init__(self, predictor: Predictor) -> None:
        self.predictor, self.waiting = predictor, deque[Call]()
        self.worker: asyncio.Task[None] | None = None

    async def predict(self, rows: list[Any], wishes: Wishes) -> list[Prediction]:
        self.waiting.append(call := Call(rows, wishes, asyncio.get_running_loop().create_future()))
        if not self.worker or self.worker.done():
            self.worker = asyncio.create_task(self.work())
        return await call.answer

    def next_batch(self) -> list[Call]:
        calls = [self.waiting.popleft()]
        room = ROWS_A_BATCH - len(calls[0].rows)
        while self.waiting and self.waiting[0].wishes == calls[0].wishes and len(self.waiting[0].rows) <= room:
            calls.append(self.waiting.popleft())
            room -= len(calls[-1].rows)
        return calls

    async def work(self) -> None:
        while self.waiting:
            calls = self.next_batch()
            rows = [row for call in calls for row in call.rows]
            answers = iter(await asyncio.to_thread(self.answers, rows, calls[0].wishes))
            for call in calls:
                own = [next(answers) for _ in call.rows]
                if not call.answer.cancelled():
                    call.answer.set_result(own)

    def answers(self, rows: list[Any], wishes: Wishes) -> list[Prediction]:
        """A row on which the model fails costs the others nothing."""
        try:
            return self.predictor.predict(rows, **asdict(wishes))
        except Exception as error:
            if len(rows) != 1:
                return [answer for row in rows for answer in self.answers([row], wishes)]
            log.error("The model failed on a row, with %s.", type(error).__name__)  # its message may quote the text
            return [{"prediction": None, "error": "the model failed on it"}]
