"""Measure the commands that follow training: `review`'s wrong labels and rows to label, and `embed`'s neighbours."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from sets import FEW_LABELS, data_flags
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.neighbors import KNeighborsClassifier
from transformers import AutoModel, AutoTokenizer
from trials import FOLDER, Row

import selfpretrain
from selfpretrain.automl.fit_data import settle_data
from selfpretrain.automl.review.review import review_file
from selfpretrain.data.splits import Split

HOME = FOLDER / "upkeep"
SEEDS, RETRAINING = (1, 2, 3), "90s"
FLIPPED_SHARE, FIRST_ROWS = 0.05, 200
FIRST_LABELS, NEXT_LABELS = 1000, 500
MOST_KNOWN, MOST_ASKED, NEIGHBOURS = 10_000, 3000, (1, 5, 10, 20, 40)
ENCODER, MOST_TOKENS, BATCH = "sentence-transformers/all-MiniLM-L6-v2", 256, 32


def first_fit(folder: Path, name: str) -> Path:
    """Return the folder of a fit on a set's few labels, training it if need be."""
    flags = data_flags(folder, name)
    selfpretrain.fit(flags.pop("train_file"), **flags, max_train_samples=FEW_LABELS[name], output_dir=HOME / name)
    return HOME / name


def banking_rows(folder: Path) -> pd.DataFrame:
    rows = pd.read_csv(data_flags(folder, "Banking77")["train_file"])
    return rows.set_axis(["text", "label"], axis=1).assign(id=range(len(rows)))


def retrain(folder: Path, name: str, rows: pd.DataFrame) -> dict[str, Any]:
    """Fit on new Banking77 rows from the first fit's encoder, and return the summary."""
    rows.to_csv(HOME / f"{name}.csv", index=False)
    test = pd.read_csv(data_flags(folder, "Banking77")["test_file"]).set_axis(["text", "label"], axis=1)
    flags = {"test_file": test, "pretrained": first_fit(folder, "Banking77"), "budget": RETRAINING}
    return selfpretrain.fit(HOME / f"{name}.csv", text="text", label="label", output_dir=HOME / name, **flags)


def reviewed(name: str, rows: pd.DataFrame) -> pd.DataFrame:
    """Run `review` on the rows with the named fit, and return its output."""
    rows.to_csv(HOME / "asked.csv", index=False)
    review_file(str(HOME / name), str(HOME / "asked.csv"), str(HOME / "review.csv"), {})
    return pd.read_csv(HOME / "review.csv")


def wrong_labels(folder: Path) -> list[Row]:
    """Flip some labels, and count how many of them lead the list that `review` gives."""
    first_fit(folder, "Banking77")
    rng, rows = np.random.default_rng(0), banking_rows(folder)
    flipped = rng.choice(len(rows), round(FLIPPED_SHARE * len(rows)), replace=False)
    classes = np.unique(rows["label"])
    rows.loc[flipped, "label"] = [rng.choice(classes[classes != label]) for label in rows["label"][flipped]]
    retrain(folder, "flipped", rows)
    is_flipped = reviewed("flipped", rows)["id"].isin(flipped)
    counts = (FIRST_ROWS, len(flipped), len(is_flipped))
    return [{"listed": count, "flipped": is_flipped[:count].sum(), "all_flipped": len(flipped)} for count in counts]


def label_next(folder: Path) -> list[Row]:
    """Compare labelling the rows that `review` names with labelling random rows."""
    first_fit(folder, "Banking77")
    scores: dict[str, list[float]] = {"first": [], "random": [], "review": []}
    for seed in SEEDS:
        rows = banking_rows(folder).sample(frac=1, random_state=seed)
        first, pool = rows[:FIRST_LABELS], rows[FIRST_LABELS:]
        scores["first"].append(retrain(folder, f"first-{seed}", first)["best"]["score"])
        asked = reviewed(f"first-{seed}", pool.assign(label=None))["id"][:NEXT_LABELS]
        for arm, added in (("random", pool[:NEXT_LABELS]), ("review", pool.loc[asked])):
            scores[arm].append(retrain(folder, f"{arm}-{seed}", pd.concat([first, added]))["best"]["score"])
    return [
        {"arm": arm, "test": " ".join(f"{100 * score:.2f}" for score in by_seed)} for arm, by_seed in scores.items()
    ]


def sample_of(split: Split, most: int) -> pd.DataFrame:
    rows = pd.DataFrame([{"text": " ".join(row["text"]), "label": row["label"]} for row in split.examples()])
    return rows.sample(min(most, len(rows)), random_state=0)


@torch.no_grad()
def published_vectors(texts: list[str]) -> np.ndarray:
    """Embed texts with the published encoder. The sum over tokens has the same direction as their mean."""
    tokenizer, model = AutoTokenizer.from_pretrained(ENCODER), AutoModel.from_pretrained(ENCODER)
    vectors = []
    for start in range(0, len(texts), BATCH):
        chunk = texts[start : start + BATCH]
        batch = tokenizer(chunk, truncation=True, max_length=MOST_TOKENS, padding=True, return_tensors="pt")
        states = model(**batch).last_hidden_state
        vectors.append((states * batch["attention_mask"][..., None]).sum(1))
    return torch.cat(vectors).numpy()


def neighbour_accuracy(vectors: dict[str, Any], rows: dict[str, pd.DataFrame]) -> float:
    """Return the test accuracy of k nearest neighbours, with k chosen on the validation rows."""

    def accuracy(count: int, split: str) -> float:
        voters = KNeighborsClassifier(count, weights="distance", metric="cosine")
        return voters.fit(vectors["train"], rows["train"]["label"]).score(vectors[split], rows[split]["label"])

    return accuracy(max(NEIGHBOURS, key=lambda count: accuracy(count, "validation")), "test")


def neighbours_of(folder: Path, name: str) -> list[Row]:
    fitted = first_fit(folder, name)
    _, task = settle_data([], {f"data.{key}": value for key, value in data_flags(folder, name).items()})
    rows = {key: sample_of(split, MOST_KNOWN if key == "train" else MOST_ASKED) for key, split in task.splits.items()}
    texts = [" ".join(row["text"]) for row in task.splits["train"].examples()]
    embedders = {
        "tfidf": TfidfVectorizer(sublinear_tf=True).fit(texts).transform,
        "pretrained": selfpretrain.load(fitted / "pretrain").embed,
        "finetuned": selfpretrain.load(fitted).embed,
        "encoder": published_vectors,
    }
    found = []
    for arm, embedder in embedders.items():
        vectors = {split: embedder(list(frame["text"])) for split, frame in rows.items()}
        score = round(100 * neighbour_accuracy(vectors, rows), 2)
        found.append({"data": name, "labels": FEW_LABELS[name], "arm": arm, "test": score})
    return found


def neighbours(folder: Path) -> list[Row]:
    return neighbours_of(folder, "Banking77") + neighbours_of(folder, "AG News")
