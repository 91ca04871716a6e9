"""Run both papers' studies on a CPU: the five arms, and whether each claim holds at that scale."""

from collections.abc import Callable
from pathlib import Path
from statistics import fmean

import numpy as np
from draws import Draws, pair_draws, runs_of, score_draws, study
from trials import Row

from selfpretrain.config.layers import RECIPES
from selfpretrain.studies.outline import Outline
from selfpretrain.studies.tables import BENEFIT, MEAN, build_table
from selfpretrain.tasks.metrics.comparison import interval

MINIATURE, SECOND_PAPER = RECIPES / "studies" / "miniature.yaml", Path(__file__).with_name("second_paper.yaml")
EQUAL_SIZE = RECIPES / "studies" / "equal_size.yaml"
EQUAL_SIZE_SETS = {
    "news": "AG News",
    "banking": "Banking77",
    "sentiment": "SST-2",
    "duplicates": "Quora",
    "similarity": "STS-B",
    "citations": "SciCite",
    "names": "WNUT-17",
    "questions": "SQuAD",
}
SETS = {"news": "AG News", "banking": "Banking77", "similarity": "STS-B", "restaurants": "MIT restaurant"}
CLASSIFICATION_SETS = ("news", "banking")
ORDERED, FINETUNED = "news", ("news", "banking", "similarity")  # for the order of sentences
MARGIN = 1  # points. A claim that two things are level holds if they differ by less.
Figures = dict[str, float]  # one row of a paper's table, by column


def five_arms(data: Path) -> list[Row]:
    outline = study("table2", MINIATURE, data)
    table, rows = build_table(outline.layouts[0], outline.cells), []
    for (name,), entries in table.rows.items():
        for arm, entry in entries.items():
            if (name, arm) != (MEAN, BENEFIT):
                about = {"data": SETS.get(name, "Mean"), "metric": table.metrics.get(name), "arm": arm}
                scores = " ".join(f"{value:.2f}" for value in entry.values.values())
                rows.append(about | {"size": table.sizes.get(arm), "test": scores})
    return rows


def equal_size(data: Path) -> list[Row]:
    outline = study("table2", EQUAL_SIZE, data)
    table, rows = build_table(outline.layouts[0], outline.cells), []
    for (name,), entries in table.rows.items():
        for arm, entry in entries.items():
            if arm != BENEFIT and entry.values:
                about = {"data": EQUAL_SIZE_SETS.get(name, "Mean"), "metric": table.metrics.get(name), "arm": arm}
                scores = " ".join(f"{value:.2f}" for value in entry.values.values())
                rows.append(about | {"learning_rate": entry.learning_rate, "epochs": entry.epochs, "test": scores})
    return rows


def claim(words: str, paper: float, ours: Draws, above: float = -np.inf, below: float = np.inf) -> Row:
    """Return a claim's row. It holds if the whole 95% interval of `ours` lies between `above` and `below`."""
    low, high = interval(ours[1:])
    outcome = "holds" if above < low and high < below else "fails" if high < above or below < low else "cannot be told"
    figures = {"paper": paper, "ours": ours[0], "low": low, "high": high}
    return {"claim": words, **{key: round(value, 2) for key, value in figures.items()}, "outcome": outcome}


def in_paper(outline: Outline, difference: Callable[[Figures], float], *needed: str, table: int = 0) -> float:
    """Return the mean of `difference` over those rows of the paper's table that have the `needed` columns."""
    return fmean(difference(row) for row in outline.layouts[table].paper.values() if set(needed) <= set(row))


def claims_on_arms(data: Path) -> list[Row]:
    """Test the claims of Table 2, on how the five arms compare."""
    miniature, equal = study("table2", MINIATURE, data), study("table2", EQUAL_SIZE, data)

    def lead(words: str, outline: Outline, arm: str, above: float) -> Row:
        sets = SETS if outline is miniature else EQUAL_SIZE_SETS
        ours, theirs = (
            np.mean([score_draws(runs_of(outline, task=name, arm=one)) for name in sets], 0) for one in ("self", arm)
        )
        return claim(words, in_paper(outline, lambda row: row["self"] - row[arm]), ours - theirs, above)

    return [
        lead("Self-pretraining beats random weights", miniature, "random", 0),
        lead("It beats as much Wikipedia", miniature, "wikisub", 0),
        lead("It rivals the published model", equal, "offshelf", -MARGIN),
        lead("It rivals that model after TAPT", equal, "tapt", -MARGIN),
    ]


def claims_on_errors(data: Path) -> list[Row]:
    """Test the claims of Table 4, on error inconsistency and ensembles."""
    outline = study("table4", EQUAL_SIZE, data, "--sets", *CLASSIFICATION_SETS)
    pairs = [("self", "self"), ("offshelf", "offshelf"), ("self", "offshelf")]

    def ours(difference: Callable[[Figures], float], form: str) -> Draws:
        rows = []
        for name in CLASSIFICATION_SETS:
            runs = {arm: runs_of(outline, task=name, arm=arm) for arm in ("self", "offshelf")}
            rows.append({f"{one} + {other}": pair_draws(runs[one], runs[other], form) for one, other in pairs})
        return np.mean(list(map(difference, rows)), 0)

    def over_their_mean(row: Figures) -> float:
        return row["self + offshelf"] - (row["self + self"] + row["offshelf + offshelf"]) / 2

    def over_the_better(row: Figures) -> float:
        return row["self + offshelf"] - np.maximum(row["self + self"], row["offshelf + offshelf"])

    differ = "It and the published model differ in more errors than two seeds of either"
    together = "Yet their ensemble is no better than the better one's own"
    return [
        claim(differ, in_paper(outline, over_their_mean, table=1), ours(over_their_mean, "inconsistency"), above=0),
        claim(together, in_paper(outline, over_the_better), ours(over_the_better, "ensembles"), below=MARGIN),
    ]


def claim_on_halves(data: Path) -> Row:
    """Test the claim of Table 3, on finetuning with the rows that were pretrained on."""
    outline, signs = (
        study("table3", MINIATURE, data, "--sets", *CLASSIFICATION_SETS),
        {"AA": 1, "BB": 1, "AB": -1, "BA": -1},
    )
    gains = [
        sign * score_draws(runs_of(outline, task=name, pretrained_on=halves[0], finetuned_on=halves[1]))
        for name in CLASSIFICATION_SETS
        for halves, sign in signs.items()
    ]
    printed = outline.layouts[0].paper  # a row's name ends with the half that was pretrained on
    paper = [signs[name[-1] + half] * figure for name, row in printed.items() for half, figure in row.items()]
    words = "Finetuning on the very half that was pretrained on gains nothing"
    return claim(words, 2 * fmean(paper), 2 * np.mean(gains, 0), below=MARGIN)


def claims_on_order(data: Path) -> list[Row]:
    """Test the claims of Table 7, on the order of sentences."""
    outline = study("table7", MINIATURE, data, "--sets", ORDERED)

    def mean(order: str) -> Draws:
        return np.mean([score_draws(runs_of(outline, corpus=ORDERED, order=order, task=name)) for name in FINETUNED], 0)

    def over_shuffled(words: str, order: str) -> Row:
        paper = in_paper(outline, lambda row: row[order] - row["shuffled"], "shuffled")
        return claim(words, paper, mean(order) - mean("shuffled"), above=0)

    return [
        over_shuffled("A row's sentences are better kept together than shuffled", "standard"),
        over_shuffled("Chaining sentences by TF-IDF beats shuffling them", "tfidf"),
    ]


def claims(data: Path) -> list[Row]:
    return [*claims_on_arms(data), *claims_on_errors(data), claim_on_halves(data), *claims_on_order(data)]


def multitask(data: Path) -> list[Row]:
    """Measure what further pretraining adds in the second paper's multitask setting."""
    outline, scores = study("multitask", SECOND_PAPER, data), {}
    for corpus in ("none", "all"):
        runs = runs_of(outline, pretrained_on=corpus)
        by_task = {name: score_draws(runs, name) for name in ("sst5", "quora", "sts")}
        scores[corpus] = by_task | {"mean": np.mean(list(by_task.values()), 0)}
    rows = []
    for name, before in scores["none"].items():
        low, high = interval((scores["all"][name] - before)[1:])
        figures = {"offshelf": before[0], "tapt": scores["all"][name][0], "low": low, "high": high}
        rows.append({"task": name} | {key: round(value, 2) for key, value in figures.items()})
    return rows
