"""The data sets of this benchmark, each written as plain JSON Lines so that every tool reads the same rows."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from selfpretrain.config.request import requested_recipe
from selfpretrain.data.task import load_task

MOST_TEST_ROWS = 1000  # one core takes minutes to read more with a published encoder


def files(folder: str, train: str, test: str, **flags: Any) -> dict[str, Any]:
    return {"train_file": f"{folder}/{train}", "test_file": f"{folder}/{test}", **flags}


SETS = {
    "RTE": files("rte", "train.tsv", "dev.tsv"),
    "SciCite": files("scicite", "train.csv", "test.csv"),
    "WNUT-17": files("wnut17", "wnut17train.conll", "emerging.test.annotated"),
    "subjqa": files("subjqa", "train.jsonl.gz", "test.jsonl.gz"),
    "SST-2": files("sst2", "train.tsv", "dev.tsv"),
    "Ohsumed": files("ohsumed", "train.csv.gz", "test.csv.gz"),
    "Banking77": files("banking77", "train.csv", "test.csv"),
    "STS-B": files("stsb", "sts-train.tsv", "sts-test.tsv", text_column_names=["6", "7"], label_column_name="5"),
    "zh_shopping": files("zh_shopping", "train.csv", "test.csv"),
    "GoEmotions": files("goemotions", "train.tsv", "test.tsv", text_column_names="1", label_column_name="2"),
    "CODAH": files(
        "codah", "train.tsv", "test.tsv", kind="choice", text_column_names=list("23456"), label_column_name="7"
    ),
    "SQuAD": files("squad", "train-subset-v1.1.json", "dev-half1-v1.1.json"),
}
MOST_LABELS = {"Banking77": 770}


def plain_row(kind: str, example: dict[str, Any]) -> dict[str, Any]:
    """Turn an example into a row with the usual column names of its kind of task."""
    if kind == "ner":
        return {"tokens": example["tokens"], "tags": example["label"]}
    if kind == "qa":
        return {"question": example["question"], "context": example["context"], "answers": example["label"]}
    if kind == "choice":
        return {key: example[key] for key in ("context", "choices", "label")}
    names = ["text"] if len(example["text"]) == 1 else ["text1", "text2"]
    return dict(zip(names, example["text"], strict=True)) | {"label": example["label"]}


def prepare(data: Path, name: str, folder: Path) -> str:
    """Write the set's train.jsonl and test.jsonl into `folder`, and return its kind of task."""
    if not (folder / "kind.txt").is_file():
        flags = {key: str(data / value) if key.endswith("_file") else value for key, value in SETS[name].items()}
        task = load_task(requested_recipe([], flags).data, "required", quiet=True)
        test = task.splits["test"].subset(MOST_TEST_ROWS, 0)
        train = [example for split in ("train", "validation") for example in task.splits[split].examples()]
        train = list(np.random.default_rng(0).permutation(train))[: MOST_LABELS.get(name)]
        folder.mkdir(parents=True, exist_ok=True)
        for split, examples in (("train", train), ("test", test.examples())):
            lines = [json.dumps(plain_row(task.kind, example)) + "\n" for example in examples]
            (folder / f"{split}.jsonl").write_text("".join(lines))
        (folder / "kind.txt").write_text(task.kind)
    return (folder / "kind.txt").read_text()
