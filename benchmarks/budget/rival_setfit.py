"""Train SetFit for about SECONDS from its start, and print its test accuracy. It needs `pip install setfit`.

python benchmarks/budget/rival_setfit.py FOLDER SECONDS
"""

import contextlib
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

STARTED = time.monotonic()
# It gets the small encoder that suits the task, as in recipes/encoders.yaml.
FOR_FEW_CLASSES, FOR_MANY_CLASSES, MANY_CLASSES = "intfloat/e5-small-v2", "sentence-transformers/all-MiniLM-L6-v2", 20
BATCH, LEARNING_RATE, STRENGTHS = 16, 5e-5, (1, 10, 100)
MOST_ROWS = 10_000  # it lists every pair of them in memory
STEP_COST = 4  # a training step's time over that of embedding its texts, which SetFit sorts by length
TIMED_ROWS = 128


def spent() -> float:
    """Return the seconds since the process started."""
    return time.monotonic() - STARTED


def accuracy(train: pd.DataFrame, test: pd.DataFrame, seconds: float) -> float:
    """Train and test SetFit. Its head gets the rows that half of the time can embed, and its encoder the rest."""
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GridSearchCV, KFold

    model = SetFitModel.from_pretrained(FOR_MANY_CLASSES if train.label.nunique() > MANY_CLASSES else FOR_FEW_CLASSES)
    texts, labels = train.text.tolist(), train.label.tolist()
    model.encode(texts[:8])  # the first call is slow
    before = spent()
    model.encode(texts[:TIMED_ROWS])
    row_seconds, left = (spent() - before) / TIMED_ROWS, seconds - spent()
    rows = min(len(texts), MOST_ROWS, max(TIMED_ROWS, int(left / 2 / row_seconds)))
    texts, labels = texts[:rows], labels[:rows]
    steps = max(1, int((left - rows * row_seconds) / (2 * BATCH * STEP_COST * row_seconds)))
    arguments = TrainingArguments(
        batch_size=BATCH, body_learning_rate=LEARNING_RATE, max_steps=steps, save_strategy="no", report_to="none"
    )
    ids = pd.factorize(np.array(labels))[0].tolist()
    Trainer(model, arguments, Dataset.from_dict({"text": texts, "label": ids})).train_embeddings(
        texts, ids, args=arguments
    )

    # Its own head is this one at C=1, which is far too cautious for many classes.
    head = GridSearchCV(LogisticRegression(), {"C": STRENGTHS}, cv=KFold(3)).fit(model.encode(texts), labels)
    print(f"SetFit trained for {spent():.0f} seconds.", file=sys.stderr)
    return head.score(model.encode(test.text.tolist()), test.label)


def main() -> None:
    folder, seconds = Path(sys.argv[1]).resolve(), float(sys.argv[2])
    train, test = (pd.read_json(folder / f"{split}.jsonl", lines=True) for split in ("train", "test"))
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        print(f"\n{accuracy(train, test, seconds)}")


if __name__ == "__main__":
    main()
