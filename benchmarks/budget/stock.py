"""Finetune all-MiniLM-L6-v2 with the stock Trainer, on batches of similar length, until the time is up.

python benchmarks/budget/stock.py FOLDER SECONDS

The last line printed is the test score. The learning rate follows the clock, so the whole schedule fits the time.
"""

import time

STARTED = time.monotonic()  # the imports count, as they do for `fit`

import json  # noqa: E402
import sys  # noqa: E402
import tempfile  # noqa: E402
from pathlib import Path  # noqa: E402
from typing import Any  # noqa: E402

import numpy as np  # noqa: E402
import torch  # noqa: E402
import transformers as hf  # noqa: E402
from seqeval.metrics import f1_score  # noqa: E402
from sklearn.metrics import roc_auc_score  # noqa: E402

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
LEARNING_RATE, BATCH, MAX_EPOCHS, WARMUP, LENGTH, IGNORE = 2e-4, 16, 10, 0.1, 128, -100
HEADS = {
    "ner": (hf.AutoModelForTokenClassification, hf.DataCollatorForTokenClassification),
    "choice": (hf.AutoModelForMultipleChoice, hf.DataCollatorForMultipleChoice),
}


def classes_of(kind: str, rows: list[Any]) -> list[Any]:
    if kind in ("regression", "choice"):
        return [0]
    return sorted(set(np.hstack([row.get("tags", row.get("label")) for row in rows]).tolist()))


def encode(kind: str, row: Any, tokenizer: Any, classes: list[Any]) -> dict[str, Any]:
    """Tokenize one row and add its labels. A word's tag goes on its first token."""
    if kind == "ner":
        encoded = tokenizer(row["tokens"], is_split_into_words=True)
        words = encoded.word_ids()
        firsts = [None if word == words[at - 1] else word for at, word in enumerate(words)]
        return {**encoded, "labels": [IGNORE if word is None else classes.index(row["tags"][word]) for word in firsts]}
    if kind == "choice":
        return {**tokenizer([row["context"]] * len(row["choices"]), row["choices"]), "labels": row["label"]}
    texts, label = [value for key, value in row.items() if key != "label"], row["label"]
    if kind == "multilabel":
        label = [float(name in label) for name in classes]
    encoded = tokenizer(*texts, truncation=True, max_length=LENGTH)
    return {**encoded, "labels": classes.index(label) if kind == "classification" else label}


def score(kind: str, logits: Any, labels: Any, classes: list[Any]) -> float:
    """Return the metric that `fit` reports for this kind of task."""
    if kind == "regression":
        return np.corrcoef(logits.ravel(), labels)[0, 1]
    if kind == "multilabel":
        return roc_auc_score(labels.ravel(), logits.ravel())
    if kind == "ner":
        names, is_word = np.array(classes), labels != IGNORE
        truth = [names[row[kept]].tolist() for row, kept in zip(labels, is_word, strict=True)]
        predicted = [names[row[kept]].tolist() for row, kept in zip(logits.argmax(-1), is_word, strict=True)]
        return f1_score(truth, predicted)
    return np.mean(logits.argmax(1) == labels)


class Schedule(hf.TrainerCallback):
    """A linear warm-up and decay over the time that is left, or over the epochs if they end sooner."""

    def __init__(self, seconds: float) -> None:
        self.end, self.began, self.done = STARTED + seconds, 0.0, 0.0

    def on_train_begin(self, *_: Any, **__: Any) -> None:
        self.began = time.monotonic()

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.done = max((time.monotonic() - self.began) / (self.end - self.began), state.global_step / state.max_steps)
        control.should_training_stop |= self.done >= 1

    def factor(self, _: int) -> float:
        return max(0, min(self.done / WARMUP, (1 - self.done) / (1 - WARMUP)))


def main(folder: Path, seconds: float, scratch: str) -> None:
    kind = (folder / "kind.txt").read_text()
    train, test = (list(map(json.loads, (folder / f"{split}.jsonl").open())) for split in ("train", "test"))
    classes, tokenizer = classes_of(kind, train + test), hf.AutoTokenizer.from_pretrained(ENCODER)
    head, collator = HEADS.get(kind, (hf.AutoModelForSequenceClassification, hf.DataCollatorWithPadding))
    hf.set_seed(0)
    model, schedule = head.from_pretrained(ENCODER, num_labels=len(classes)), Schedule(seconds)
    optimizer = torch.optim.AdamW(model.parameters(), LEARNING_RATE, fused=True)
    arguments = hf.TrainingArguments(
        scratch,
        per_device_train_batch_size=BATCH,
        num_train_epochs=MAX_EPOCHS,
        train_sampling_strategy="group_by_length",
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    trainer = hf.Trainer(
        model,
        arguments,
        collator(tokenizer),
        [encode(kind, row, tokenizer, classes) for row in train],
        callbacks=[schedule],
        optimizers=(optimizer, torch.optim.lr_scheduler.LambdaLR(optimizer, schedule.factor)),
    )
    trainer.train()
    trainer.args.train_sampling_strategy = "random"  # or it would predict the rows out of order
    logits, labels, _ = trainer.predict([encode(kind, row, tokenizer, classes) for row in test])
    print(f"\n{score(kind, logits, labels, classes)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), float(sys.argv[2]), scratch)
