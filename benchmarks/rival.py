"""Train one competitor of `fit` for about SECONDS. It runs in that tool's own environment, without this package.

python benchmarks/rival.py NAME FOLDER SECONDS ENCODER

FOLDER holds rows.json. The last line printed is JSON, with the seconds from the start and the predicted test classes.
"""

import contextlib
import itertools
import json
import re
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

STARTED = time.monotonic()
# With fewer than 11 threads, fastText leaves part of its weights uninitialised, and may score far too low.
FASTTEXT = {"thread": 12, "lr": 0.5, "dim": 50, "bucket": 1_000_000, "verbose": 0}
MOST_FASTTEXT_UPDATES = 8e7
SETFIT_BATCH, SETFIT_RATE, SETFIT_STRENGTHS = 16, 5e-5, (1, 10, 100)
MOST_SETFIT_ROWS = 10_000  # it lists every pair of them in memory
SETFIT_STEP_COST = 5  # a training step's time over that of embedding its texts, which SetFit sorts by length
AUTOGLUON_STEP_COST = 4  # likewise
TIMED_ROWS, MOST_TUNING_ROWS = 128, 1000

Predict = Callable[[list[str]], list[int]]


@dataclass
class Split:
    """The texts and class ids of one split."""

    texts: list[str]
    labels: list[int]

    def first(self, count: int) -> "Split":
        return Split(self.texts[:count], self.labels[:count])

    def accuracy(self, predict: Predict) -> float:
        return sum(found == label for found, label in zip(predict(self.texts), self.labels, strict=True)) / len(self)

    def __len__(self) -> int:
        return len(self.texts)


def spent() -> float:
    """Return the seconds since the process started."""
    return time.monotonic() - STARTED


def fasttext(train: Split, validation: Split, seconds: float, encoder: str) -> Predict:
    """Train fastText with a grid of settings, cheapest first, and keep the best on validation.

    The estimate of a run's updates counts about ten character n-grams for each word.
    """
    from fasttext import train_supervised

    def spaced(texts: list[str]) -> list[str]:
        return [" ".join(re.findall(r"\w+|\S", text.lower())) for text in texts]

    def predictor(model: Any) -> Predict:
        return lambda texts: [int(label.removeprefix("__label__")) for [label] in model.predict(spaced(texts))[0]]

    lines = [f"__label__{label} {text}\n" for label, text in zip(train.labels, spaced(train.texts), strict=True)]
    Path("train.txt").write_text("".join(lines))
    words, best_score = sum(len(line.split()) for line in lines), -1.0
    for epochs, characters, ngrams in itertools.product((5, 25, 125), (0, 1), (1, 2)):
        if epochs * words * (ngrams + 10 * characters) <= MOST_FASTTEXT_UPDATES and spent() < seconds:
            sizes = {"epoch": epochs, "wordNgrams": ngrams, "minn": 3 * characters, "maxn": 5 * characters}
            predict = predictor(train_supervised("train.txt", **FASTTEXT, **sizes))
            if (score := validation.accuracy(predict)) > best_score:
                best_score, best = score, predict
    return best


def model2vec(train: Split, validation: Split, seconds: float, encoder: str) -> Predict:
    """Train model2vec's classifier, which stops early by itself.

    Distilling the encoder is not timed, because its makers publish distilled models.
    """
    from model2vec.distill import distill
    from model2vec.train import StaticModelForClassification

    global STARTED
    before = spent()
    static = distill(encoder)
    STARTED += spent() - before
    model = StaticModelForClassification.from_static_model(model=static)
    model.fit(train.texts, train.labels, X_val=validation.texts, y_val=validation.labels)
    return lambda texts: list(map(int, model.predict(texts)))


def setfit(train: Split, validation: Split, seconds: float, encoder: str) -> Predict:
    """Train SetFit. Its head gets the rows that half of the time can embed, and its contrastive steps the rest."""
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments
    from sklearn.linear_model import LogisticRegression

    model = SetFitModel.from_pretrained(encoder)
    model.encode(validation.texts[:8])  # the first call is slow
    before, validation = spent(), validation.first(MOST_TUNING_ROWS)
    model.encode(train.texts[:TIMED_ROWS])
    row_seconds, left = (spent() - before) / TIMED_ROWS, seconds - spent()
    train = train.first(min(MOST_SETFIT_ROWS, max(TIMED_ROWS, int(left / 2 / row_seconds))))
    left -= (len(train) + len(validation)) * row_seconds
    steps = max(1, int(left / (2 * SETFIT_BATCH * SETFIT_STEP_COST * row_seconds)))
    arguments = TrainingArguments(
        batch_size=SETFIT_BATCH, body_learning_rate=SETFIT_RATE, max_steps=steps, save_strategy="no", report_to="none"
    )
    trainer = Trainer(model, arguments, Dataset.from_dict({"text": train.texts, "label": train.labels}))
    trainer.train_embeddings(train.texts, train.labels, args=arguments)

    # Its own head is this one at C=1, which is far too cautious for many classes.
    vectors, held_out = model.encode(train.texts), model.encode(validation.texts)
    heads = [LogisticRegression(C=strength).fit(vectors, train.labels) for strength in SETFIT_STRENGTHS]
    model.model_head = max(heads, key=lambda head: head.score(held_out, validation.labels))
    return lambda texts: list(map(int, model.predict(texts)))


def pace_of(encoder: str, texts: list[str]) -> tuple[float, int]:
    """Return an encoder's seconds to predict one row, in AutoGluon's batches, and its number of layers."""
    import torch
    from transformers import AutoModel, AutoTokenizer

    tokenizer, model = AutoTokenizer.from_pretrained(encoder), AutoModel.from_pretrained(encoder)
    before = spent()
    with torch.no_grad():
        for start in range(0, len(texts), 8):
            model(**tokenizer(texts[start : start + 8], padding=True, truncation=True, return_tensors="pt"))
    return (spent() - before) / len(texts), model.config.num_hidden_layers


def autogluon(train: Split, validation: Split, seconds: float, encoder: str) -> Predict:
    """Train AutoGluon with our learning rates, and as many rows and epochs as fit the time.

    Its default of 20 epochs would be stopped while still warming up.
    """
    import pandas as pd
    from autogluon.multimodal import MultiModalPredictor

    row_seconds, layers = pace_of(encoder, train.texts[:64])
    validation = validation.first(200)  # it only chooses among checkpoints, and there is one
    rows = max(TIMED_ROWS, int((seconds - spent()) / row_seconds / AUTOGLUON_STEP_COST) - len(validation))
    epochs = min(20, max(1, round(rows / len(train))))
    learnt, held_out = (
        pd.DataFrame({"text": split.texts, "label": split.labels}) for split in (train.first(rows), validation)
    )
    held_out = held_out[held_out["label"].isin(learnt["label"])]  # it refuses a class that training lacks
    model = {
        "checkpoint_name": encoder,
        "pooling_mode": "mean",
        "text_trivial_aug_maxscale": 0.0,
    }  # augmenting downloads
    optim = {"lr": 1.2e-3 / layers, "lr_choice": "two_stages", "lr_mult": 10, "max_epochs": epochs, "top_k": 1}
    optim |= {"val_check_interval": 1.0, "check_val_every_n_epoch": epochs, "top_k_average_method": "best"}
    settings = {"model.names": ["hf_text"], "env.batch_size": 16, "env.num_workers": 0, "env.num_workers_inference": 0}
    settings |= {f"model.hf_text.{key}": value for key, value in model.items()}
    settings |= {f"optim.{key}": value for key, value in optim.items()}
    predictor = MultiModalPredictor("label", "binary" if max(train.labels) == 1 else "multiclass", path="autogluon")
    predictor.fit(learnt, tuning_data=held_out, hyperparameters=settings, column_types={"text": "text"})
    return lambda texts: list(map(int, predictor.predict(pd.DataFrame({"text": texts}))))


RIVALS = {tool.__name__: tool for tool in (fasttext, model2vec, setfit, autogluon)}


def main() -> None:
    name, folder, seconds, encoder = sys.argv[1:]
    splits = {split: Split(**rows) for split, rows in json.loads(Path(folder, "rows.json").read_text()).items()}
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        predict = RIVALS[name](splits["train"], splits["validation"], float(seconds), encoder)
        predictions = predict(splits["test"].texts)
    print("\n" + json.dumps({"seconds": round(spent()), "predictions": predictions}))


if __name__ == "__main__":
    main()
