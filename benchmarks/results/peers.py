"""What one might use instead of `fit`, on the same rows: fastText, and a frozen sentence encoder."""

import itertools
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import torch
from scipy.special import logit
from sets import FITTED, data_flags
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.multiclass import OneVsRestClassifier
from transformers import AutoModel, AutoTokenizer
from trials import FOLDER, Row

from selfpretrain.commands.fit_data import settle_data
from selfpretrain.data.task import Split, TaskData
from selfpretrain.kinds import KINDS
from selfpretrain.runs.hardware import has_native_bf16
from selfpretrain.scoring.whole_text import measure, targets
from selfpretrain.storage import read_json, write_json

# With fewer than 11 threads, fastText leaves part of its weights uninitialised, and may score far too low.
FASTTEXT = {"thread": 12, "lr": 0.5, "dim": 50, "bucket": 1_000_000, "verbose": 0}
MOST_FASTTEXT_UPDATES = 8e7
ENGLISH, MULTILINGUAL = "all-MiniLM-L6-v2", "paraphrase-multilingual-MiniLM-L12-v2"
MOST_TOKENS = {ENGLISH: 256, MULTILINGUAL: 128}  # as each is published
STRENGTHS = (0.3, 1, 3, 10, 30, 100)
HAN = "\u4e00-\u9fff"

Splits = dict[str, Split]
Scores = dict[str, np.ndarray]  # by role; one column a class


def truth_of(task: TaskData, split: Split) -> np.ndarray:
    return targets(task.kind, split.labels, task.class_ids, len(task.classes))


def score_of(task: TaskData, split: Split, scores: np.ndarray) -> float:
    return measure(task.kind, scores, truth_of(task, split))[KINDS[task.kind].metric(task.metric)]


def best_of(task: TaskData, splits: Splits, tries: Iterable[Scores]) -> Scores:
    return max(tries, key=lambda own: score_of(task, splits["validation"], own["validation"]))


def fasttext_words(split: Split) -> list[str]:
    """It splits at spaces only, so punctuation and Chinese characters are given some."""
    texts = (" ".join(row["text"]).lower() for row in split.examples())
    return [" ".join(re.findall(rf"[{HAN}]|[^\W{HAN}]+|\S", text)) for text in texts]


def fasttext_grid(words: int) -> Iterator[dict[str, int]]:
    """The settings that a text of so many words can afford. Character n-grams add some ten features a word."""
    for epochs, ngrams, characters in itertools.product((5, 25, 125), (1, 2), (0, 1)):
        if epochs * words * (ngrams + 10 * characters) <= MOST_FASTTEXT_UPDATES:
            yield {"epoch": epochs, "wordNgrams": ngrams, "minn": 3 * characters, "maxn": 5 * characters}


def fasttext_scores(task: TaskData, splits: Splits) -> Scores | None:
    import fasttext

    if task.kind == "regression":
        return None
    texts = {role: fasttext_words(split) for role, split in splits.items()}
    names = [label if isinstance(label, list) else [label] for label in splits["train"].labels]
    marks = [" ".join(f"__label__{task.class_ids[name]}" for name in own) for own in names]
    lines = np.random.default_rng(0).permutation(len(marks))  # it reads the file in order
    loss = "ova" if task.kind == "multilabel" else "softmax"

    def scores_at(file: Path, settings: dict[str, int]) -> Scores:
        model = fasttext.train_supervised(str(file), loss=loss, **FASTTEXT, **settings)
        scores = {role: np.zeros((len(texts[role]), len(task.classes))) for role in ("validation", "test")}
        for role, chances in scores.items():
            for row, labels, values in zip(chances, *model.predict(texts[role], k=-1), strict=True):
                row[[int(label.removeprefix("__label__")) for label in labels]] = values
        return {role: logit(chances.clip(1e-6, 1 - 1e-6)) for role, chances in scores.items()}

    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "train")
        file.write_text("".join(f"{marks[line]} {texts['train'][line]}\n" for line in lines))
        grid = fasttext_grid(sum(len(text.split()) for text in texts["train"]))
        return best_of(task, splits, (scores_at(file, settings) for settings in grid))


@torch.no_grad()
def embed(name: str, texts: list[str]) -> np.ndarray:
    tokenizer = AutoTokenizer.from_pretrained(f"sentence-transformers/{name}")
    model = AutoModel.from_pretrained(f"sentence-transformers/{name}").eval()
    model.to(torch.bfloat16 if has_native_bf16(True) else torch.float32)
    vectors = np.zeros((len(texts), model.config.hidden_size), np.float32)
    by_length = np.argsort(list(map(len, texts)))
    for rows in np.array_split(by_length, max(1, len(texts) // 32)):
        limits = {"truncation": True, "max_length": MOST_TOKENS[name], "padding": True, "pad_to_multiple_of": 4}
        batch = tokenizer([texts[row] for row in rows], return_tensors="pt", **limits)
        total = (model(**batch).last_hidden_state.float() * batch["attention_mask"][..., None]).sum(1)
        vectors[rows] = torch.nn.functional.normalize(total)
    return vectors


def sentence_features(name: str, split: Split) -> np.ndarray:
    sides = [embed(name, list(texts)) for texts in zip(*(row["text"] for row in split.examples()), strict=True)]
    if len(sides) == 1:
        return sides[0]
    product = sides[0] * sides[1]
    return np.hstack([abs(sides[0] - sides[1]), product, product.sum(1, keepdims=True)])


def sentence_encoder_scores(task: TaskData, splits: Splits) -> Scores:
    is_chinese = re.search(f"[{HAN}]", next(splits["train"].examples())["text"][0])
    features = {role: sentence_features(MULTILINGUAL if is_chinese else ENGLISH, own) for role, own in splits.items()}
    train, truth = features.pop("train"), truth_of(task, splits["train"])

    def scores_at(strength: float) -> Scores:
        if task.kind == "regression":
            ridge = Ridge(alpha=1 / strength).fit(train, truth)
            return {role: ridge.predict(own)[:, None] for role, own in features.items()}
        model = LogisticRegression(C=strength, max_iter=300)
        if task.kind == "multilabel":
            model = OneVsRestClassifier(model).fit(train, truth)
            return {role: model.decision_function(own) for role, own in features.items()}
        model.fit(train, truth)
        seen = np.eye(len(task.classes))[model.classes_]
        return {role: model.predict_proba(own) @ seen for role, own in features.items()}

    return best_of(task, splits, map(scores_at, STRENGTHS))


def peer_rows(folder: Path, peer: str, scores_for: Callable[[TaskData, Splits], Scores | None]) -> list[Row]:
    rows = []
    for name, labels in FITTED:
        stored = FOLDER / "peers" / f"{peer}-{name}-{labels}.json"
        if not stored.is_file():
            flags = {f"data.{key}": value for key, value in data_flags(folder, name).items()}
            recipe, task = settle_data([], flags | {"finetune.max_train_samples": labels})
            if KINDS[task.kind].columns:  # the peers only label whole texts
                continue
            splits = {role: task.finetuning_rows(role, recipe) for role in task.splits}
            row: Row = {"data": name, "labels": len(splits["train"]), "arm": peer}
            for role, scores in (scores_for(task, splits) or {}).items():
                row[role] = round(100 * score_of(task, splits[role], scores), 2)
            stored.parent.mkdir(parents=True, exist_ok=True)
            write_json(stored, row)
        rows.append(read_json(stored))
    return [row for row in rows if "test" in row]


def peers(folder: Path) -> list[Row]:
    return peer_rows(folder, "fasttext", fasttext_scores) + peer_rows(folder, "encoder", sentence_encoder_scores)
