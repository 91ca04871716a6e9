"""Repeat the first paper's comparisons with `tiny`: its arms, outside text, and one set's text for another's task."""

from functools import partial
from pathlib import Path

from sets import FEW_LABELS, REPLICATED, Problem, problem, rates_from_random
from trials import Cell, Row, fill, pretraining, rate_choices

from selfpretrain.automl.deadline import Deadline
from selfpretrain.automl.learners import linear, nbsvm
from selfpretrain.studies.definition import Settings
from selfpretrain.studies.jobs import recipe_of
from selfpretrain.tasks import KINDS
from selfpretrain.tasks.scorer import Scorer
from selfpretrain_runtime.members.linear import text_rows
from selfpretrain_runtime.system import logits_on

SPLITS = ("train", "validation", "test")
WIKISUB_SETS = ("Banking77",)  # the only one whose text is no larger than WikiText-2's held-out parts
WIKISUB_LENGTH = 32  # tokens: about the length of the tasks' rows, so that a step costs about the same


def about(dataset: Problem, arm: str) -> Row:
    """Return the columns that say what a table's row is."""
    return {"data": dataset.name, "labels": dataset.labels, "arm": arm}


def pretrained(dataset: Problem, arm: str, corpus: Settings) -> Cell:
    """Return a cell that pretrains with the settings `corpus`, and then finetunes on the data set."""
    return Cell(about(dataset, arm), dataset.settings, rate_choices(dataset.rates), pretraining(corpus))


def from_random(dataset: Problem) -> Cell:
    return Cell(
        about(dataset, "random"), dataset.settings | {"arm": "random"}, rate_choices(rates_from_random(dataset))
    )


def wikisub(dataset: Problem, folder: Path) -> Cell:
    """Return the cell that pretrains on as much Wikipedia text as the data set has."""
    outside = {"arm": "wikisub", "data.outside_file": [str(folder / f"wikitext2/{n}.txt") for n in ("valid", "test")]}
    rows = {"pretrain.max_seq_length": WIKISUB_LENGTH, "pretrain.batch_size": 2048 // WIKISUB_LENGTH}
    return pretrained(dataset, "wikisub", dataset.settings | outside | rows)


def tfidf(dataset: Problem) -> Row:
    """Return the row of the better of `fit`'s two linear members, chosen on validation."""
    kind, recipe = KINDS[dataset.task.kind], recipe_of(dataset.settings)
    scorer = Scorer(kind, kind.decoder(dataset.task.classes), dataset.task.class_ids, dataset.task.metric)
    train, validation, test = (list(dataset.task.finetuning_rows(split, recipe).examples()) for split in SPLITS)
    labelled, score = linear.Labelled.of(scorer, train, False), partial(scorer.score, examples=validation)
    methods = nbsvm.methods_for(kind).values()
    found = [linear.tuned(method, labelled, text_rows(validation), score, Deadline()) for method in methods]
    model, tried = max(found, key=lambda pair: max(pair[1].values()))
    strength = max(tried, key=tried.get)
    return about(dataset, "tfidf") | {
        "metric": scorer.metric,
        "chosen": f"C={strength}",
        "validation": round(100 * tried[strength], 2),
        "test": round(100 * scorer.score(logits_on(model, test), test), 2),
    }


def compare_arms(problems: list[Problem], folder: Path) -> list[Row]:
    cells = [
        cell for dataset in problems for cell in (from_random(dataset), pretrained(dataset, "self", dataset.settings))
    ]
    cells += [wikisub(dataset, folder) for dataset in problems if dataset.name in WIKISUB_SETS]
    return fill(cells) + [tfidf(dataset) for dataset in problems if not KINDS[dataset.task.kind].columns]


def few_label_problems(folder: Path) -> list[Problem]:
    return [problem(folder, name, labels) for name, labels in FEW_LABELS.items()]


def all_labels(folder: Path) -> list[Row]:
    return compare_arms([problem(folder, name) for name in REPLICATED], folder)


def transfer(folder: Path) -> list[Row]:
    """Pretrain on each set and finetune on each. A row's `arm` is the set that gave the corpus and the vocabulary."""
    problems = few_label_problems(folder)
    cells = [pretrained(dataset, corpus.name, corpus.settings) for corpus in problems for dataset in problems]
    return fill(cells + list(map(from_random, problems)))
