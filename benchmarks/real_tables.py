"""Compare `fit` with a tuned scikit-learn pipeline on real tables, check `--recall`, and score a start from names.

taskset -c 0 python benchmarks/real_tables.py --data path/to/data
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.metrics import accuracy_score, f1_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, QuantileTransformer, StandardScaler
from sklearn.svm import LinearSVC

import selfpretrain
from selfpretrain.config.merge import load_recipe
from selfpretrain.data.splits import Split
from selfpretrain.data.task import TaskData, load_task
from selfpretrain.errors import InputError
from selfpretrain.inference.saved import Saved
from selfpretrain.inference.system import load_system, scorer_of
from selfpretrain.models.placement import Placement
from selfpretrain.tasks.claims import recall_record
from selfpretrain_runtime import recall

AIRLINE = {"text": "text", "label": "negativereason", "time": "tweet_created", "metric": "macro_f1"}
WINE = {"text": "description", "label": "points", "kind": "regression"}
COMPLAINTS = {"text": "Consumer complaint narrative", "label": "Product"}
TABLES = {  # the training file, the test file, and the options of `fit`
    "airline": ("airline/tweets.csv.gz", None, AIRLINE),
    "airline-published": ("airline/tweets.csv.gz", None, AIRLINE | {"published": "auto"}),
    "ohsumed": ("ohsumed/train.csv.gz", "ohsumed/test.csv.gz", {"metric": "macro_f1"}),
    "wine": (
        "wine/train.csv.gz",
        "wine/test.csv.gz",
        WINE | {"features": ["price", "country", "province", "variety", "winery"]},
    ),
    "complaints": (
        "complaints/complaints.csv",
        None,
        COMPLAINTS | {"features": ["Company", "State", "Submitted via", "Date received"]},
    ),
}
METRICS = {
    "accuracy": accuracy_score,
    "macro_f1": lambda truth, predicted: f1_score(truth, predicted, average="macro"),
    "pearson": lambda truth, predicted: np.corrcoef(truth, predicted)[0, 1],
}
STRENGTHS = (0.1, 0.3, 1, 3)
SPLITS, RECALLS = 100, (0.8, 0.9)
NEWS_NAMES = {"Sci/Tech": "Science and technology"}


def frame_of(*splits: Split) -> pd.DataFrame:
    """Return the splits' rows, with a column for the text, the label and each feature."""
    columns = splits[0].side_layout.get("features", [])
    rows = [row for split in splits for row in split.examples()]
    frame = pd.DataFrame({"text": [row["text"][0] for row in rows], "label": [row["label"] for row in rows]})
    for place, column in enumerate(columns):
        cells = pd.Series([row["features"][place] for row in rows])
        frame[column["name"]] = cells.fillna("") if column["type"] == "category" else cells.astype(float)
    return frame


def pipeline_score(task: TaskData, metric: str) -> float:
    """Tune the pipeline on the fit's validation rows, train it on those too, and return its test score."""
    frame, test = frame_of(task.splits["train"], task.splits["validation"]), frame_of(task.splits["test"])
    side, end = frame.drop(columns=["text", "label"]), len(task.splits["train"])
    numbers = list(side.select_dtypes("number"))
    scaled = make_pipeline(SimpleImputer(strategy="median"), QuantileTransformer(), StandardScaler())
    features = make_column_transformer(
        (TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True), "text"),
        (TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True, min_df=2), "text"),
        (OneHotEncoder(handle_unknown="ignore"), [name for name in side if name not in numbers]),
        (scaled, numbers),
    )
    matrix, labels = sparse.csr_matrix(features.fit_transform(frame)), frame["label"].to_numpy()

    def model(strength: float) -> Any:
        if metric == "pearson":
            return Ridge(alpha=1 / strength)
        return LinearSVC(C=strength, tol=0.01, class_weight="balanced" if metric == "macro_f1" else None)

    def validation_score(strength: float) -> float:
        return METRICS[metric](labels[end:], model(strength).fit(matrix[:end], labels[:end]).predict(matrix[end:]))

    best = model(max(STRENGTHS, key=validation_score)).fit(matrix, labels)
    return METRICS[metric](test["label"], best.predict(features.transform(test)))


def recall_kept(folder: str, task: TaskData) -> str:
    """Split the test rows at random, choose thresholds on one half, and count how often the other keeps each recall."""
    system, examples = load_system(Saved(folder), Placement()), list(task.splits["test"].examples())
    scorer, logits = scorer_of(system, task.class_ids), system.logits(examples)
    probabilities, truth = system.decoder.probabilities(logits, examples), scorer.truth(examples)
    kept, rng = [], np.random.default_rng(0)
    for _ in range(SPLITS):
        seen, unseen = np.array_split(rng.permutation(len(examples)), 2)
        system.trained |= recall_record(scorer, [examples[place] for place in seen], seen.tolist(), logits[seen])
        for column, name in enumerate(task.classes):
            for wanted in RECALLS:
                try:
                    threshold = recall.promise(system, f"{name}={wanted}").threshold
                except InputError:  # the class has too few rows for a promise
                    continue
                is_given = (probabilities[:, column] >= threshold) | (system.decoder.chosen(logits) == column)
                kept.append(is_given[unseen][truth[unseen] == column].mean() >= wanted)
    return f"--recall kept {np.mean(kept):.1%} of {len(kept):,} promises"


def compare_on(name: str, data: Path, budget: str, output: Path) -> str:
    train, test, options = TABLES[name]
    options = options | ({"test_file": data / test} if test else {})
    summary = selfpretrain.fit(data / train, budget=budget, output_dir=output / name, **options)
    task = load_task(load_recipe(f"{summary['folder']}/recipe.yaml", {}, "finetune").data, "required", quiet=True)
    figures = [
        f"fit {100 * summary['best']['score']:.1f}",
        f"pipeline {100 * pipeline_score(task, summary['metric']):.1f}",
    ]
    if "text_alone" in summary:
        figures.append(f"text alone {100 * summary['text_alone']['score']:.1f}")
    if task.kind == "classification":
        figures += [f"calibration error {summary['best']['calibration']['error']:.3f}"]
        figures += [recall_kept(summary["folder"], task)]
    return f"{name}, {summary['metric']}: {', '.join(figures)}"


def from_names(name: str, data: Path, budget: str, output: Path) -> str:
    """Score a fit that has only the classes' names. On Banking77, also give five labels a class, with and without."""
    if name == "news":
        train, test = (pd.read_json(data / f"agnews/{split}.jsonl", lines=True) for split in ("train", "test"))
    else:
        train, test = (pd.read_csv(data / f"banking77/{split}.csv") for split in ("train", "test"))
    train, test = (frame.iloc[:, :2].set_axis(["text", "label"], axis=1) for frame in (train, test))
    train, test = (frame.replace({"label": NEWS_NAMES}) for frame in (train, test))
    classes = sorted(set(train["label"]))
    few = train.assign(label=train.groupby("label").sample(5, random_state=0)["label"])
    fits = {"names alone": (train[["text"]], classes)}
    if name == "banking-5":
        fits = {"five labels a class and the names": (few, classes), "the labels alone": (few, None)}
    figures = []
    for place, (title, (frame, names)) in enumerate(fits.items()):
        folder = output / f"{name}-{place}"
        selfpretrain.fit(frame, classes=names, published="auto", budget=budget, output_dir=folder)
        figures.append(f"{title} {100 * selfpretrain.evaluate(folder, test)['metrics']['test']['accuracy']:.1f}")
    return f"{name}, accuracy: {', '.join(figures)}"


def main() -> None:
    cases = dict.fromkeys(TABLES, compare_on) | dict.fromkeys(("banking", "news", "banking-5"), from_names)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default="data", help="the folder of data sets; see docs/results.md")
    parser.add_argument("--only", nargs="+", choices=cases, default=list(cases))
    parser.add_argument("--budget", default="3m")
    parser.add_argument("--output", type=Path, default="runs/real_tables")
    options = parser.parse_args()
    for name in options.only:
        print(cases[name](name, options.data, options.budget, options.output), flush=True)


if __name__ == "__main__":
    main()
