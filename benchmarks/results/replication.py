"""The first paper's comparisons, with `tiny`: arms, outside text, and one set's text for another's task."""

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

ROLES = ("train", "validation", "test")
WIKISUB_SETS = ("Banking77",)  # the only one whose text is no larger than WikiText-2's held-out parts
WIKISUB_LENGTH = 32  # articles are cut into rows near the tasks' in length, so that a step costs about the same


def about(own: Problem, arm: str) -> Row:
    return {"data": own.name, "labels": own.labels, "arm": arm}


def pretrained(own: Problem, arm: str, corpus: Settings) -> Cell:
    return Cell(about(own, arm), own.settings, rate_choices(own.rates), pretraining(corpus))


def from_random(own: Problem) -> Cell:
    return Cell(about(own, "random"), own.settings | {"arm": "random"}, rate_choices(rates_from_random(own)))


def wikisub(own: Problem, folder: Path) -> Cell:
    outside = {"arm": "wikisub", "data.outside_file": [str(folder / f"wikitext2/{n}.txt") for n in ("valid", "test")]}
    rows = {"pretrain.max_seq_length": WIKISUB_LENGTH, "pretrain.batch_size": 2048 // WIKISUB_LENGTH}
    return pretrained(own, "wikisub", own.settings | outside | rows)


def tfidf(own: Problem) -> Row:
    """The better of `fit`'s two linear members."""
    kind, recipe = KINDS[own.task.kind], recipe_of(own.settings)
    scorer = Scorer(kind, kind.decoder(own.task.classes), own.task.class_ids, own.task.metric)
    train, validation, test = (list(own.task.finetuning_rows(role, recipe).examples()) for role in ROLES)
    labelled, score = linear.Labelled.of(scorer, train, False), partial(scorer.score, examples=validation)
    methods = nbsvm.methods_for(kind).values()
    found = [linear.tuned(method, labelled, text_rows(validation), score, Deadline()) for method in methods]
    model, tried = max(found, key=lambda pair: max(pair[1].values()))
    strength = max(tried, key=tried.get)
    return about(own, "tfidf") | {
        "metric": scorer.metric,
        "chosen": f"C={strength}",
        "validation": round(100 * tried[strength], 2),
        "test": round(100 * scorer.score(logits_on(model, test), test), 2),
    }


def compare_arms(problems: list[Problem], folder: Path) -> list[Row]:
    cells = [cell for own in problems for cell in (from_random(own), pretrained(own, "self", own.settings))]
    cells += [wikisub(own, folder) for own in problems if own.name in WIKISUB_SETS]
    return fill(cells) + [tfidf(own) for own in problems if not KINDS[own.task.kind].columns]


def few_label_problems(folder: Path) -> list[Problem]:
    return [problem(folder, name, labels) for name, labels in FEW_LABELS.items()]


def all_labels(folder: Path) -> list[Row]:
    return compare_arms([problem(folder, name) for name in REPLICATED], folder)


def transfer(folder: Path) -> list[Row]:
    """A row's `arm` is the set that was pretrained on, which also gives the vocabulary."""
    problems = few_label_problems(folder)
    cells = [pretrained(own, corpus.name, corpus.settings) for corpus in problems for own in problems]
    return fill(cells + list(map(from_random, problems)))
