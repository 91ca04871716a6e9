"""The findings of a `fit` in words: first what the user got, and then whether pretraining helped."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

TITLES = {"self": "Self-pretrained", "random": "Random weights", "tfidf": "TF-IDF + linear", "against": "Off the shelf"}
TITLES |= {"crf": "CRF", "reader": "Reader, pretrained", "plain_reader": "Reader, plain"}
# What to say when self-pretraining is clearly ahead, clearly behind, or neither.
VERDICTS = {
    "random": ("Pretraining helped", "Pretraining hurt", "Pretraining made no clear difference"),
    "tfidf": ("The pretrained model beats TF-IDF", "TF-IDF is better here", "TF-IDF is as good here"),
    "crf": ("The pretrained model beats a CRF", "A CRF is better here", "A CRF is as good here"),
    "against": (
        "It beats the off-the-shelf model",
        "The off-the-shelf model is better",
        "It is level with the off-the-shelf model",
    ),
}
GUESSES = {
    "classification": "always guessing the commonest class",
    "choice": "always guessing the commonest position",
    "multilabel": "always guessing how common each label is",
    "regression": "always guessing the mean",
}
ENOUGH_PRETRAINING, ENOUGH_FINETUNING = 500, 200  # steps
MARGIN = 1.3  # on the budget that would do
LITTLE_LEARNT = 1 / 3  # of the way from guessing to no error


@dataclass
class Effort:
    """How far the clock let a stage go."""

    stage: str
    steps: int
    needed: int

    @classmethod
    def of(cls, stage: str, result: dict[str, Any]) -> "Effort":
        """A run that the clock did not shorten has had all that it needs. Finetuning needs to see every label."""
        enough = ENOUGH_PRETRAINING
        if stage == "finetuning":
            enough = max(ENOUGH_FINETUNING, math.ceil(result["steps"] / epochs_of(result)))
        return cls(stage, result["steps"], min(enough, result.get("planned_steps", 0)))


def epochs_of(result: dict[str, Any]) -> float:
    return float(result["history"][-1]["epoch"])


def verdict(other: str, difference: dict[str, Any]) -> str:
    low, high = (100 * end for end in difference["interval"])
    ahead, behind, level = VERDICTS[other]
    gap = f"{100 * difference['value']:+.1f} points for self-pretraining"
    return f"{ahead if low > 0 else behind if high < 0 else level}: {gap} (95% interval {low:+.1f} to {high:+.1f})."


def too_short(efforts: list[Effort], seconds: float) -> str | None:
    worst = max(efforts, key=lambda effort: effort.needed / effort.steps)
    if worst.steps >= worst.needed:
        return None
    minutes = math.ceil(MARGIN * seconds / 60 * worst.needed / worst.steps)
    return (
        f"Whether pretraining helps is open, as the budget was too short to tell: {worst.stage} had {worst.steps:,} "
        f"of the {worst.needed:,} steps that it needs. On this machine, --budget {minutes}m would do."
    )


def on_readers(summary: dict[str, Any], pretraining: Effort, seconds: float) -> str:
    """They have the same features and steps. Only one is given the pretrained encoder's states."""
    own, plain = summary["arms"]["reader"], summary["arms"]["plain_reader"]
    needed = min(own["planned_steps"], max(ENOUGH_FINETUNING, own["steps_an_epoch"]))
    if starved := too_short(
        [pretraining, *(Effort("a reader", arm["steps"], needed) for arm in (own, plain))], seconds
    ):
        return starved
    line = f"{verdict('random', summary['reader_gain'])} That compares one reader with and without the encoder."
    unequal = f" The clock gave it {own['steps']:,} steps with the encoder, and {plain['steps']:,} without."
    return line + unequal * (own["steps"] != plain["steps"])


def on_little_learnt(summary: dict[str, Any]) -> list[str]:
    guess = summary["guess"]["score"] if summary["guess"] else 0
    if guess >= 1 or (share := (summary["best"]["score"] - guess) / (1 - guess)) >= LITTLE_LEARNT:
        return []
    how_far = f"gets only {share:.0%} of the way from guessing to a perfect score"
    how_far = how_far if summary["best"]["interval"][0] > guess else "is not clearly better than guessing"
    return [
        f"Little could be learnt from these {summary['rows']['train']:,} labelled rows: the best system {how_far}. "
        "More labels, or a published encoder (--against), may do better."
    ]


def verdicts(
    summary: dict[str, Any], results: dict[str, dict[str, Any]], seconds: float, reused: bool = False
) -> list[str]:
    """The first says whether pretraining helped. `results` are those of the runs, by arm, and of `pretrain`."""
    differences = {name: own for name, own in summary["differences"].items() if name in VERDICTS}
    lines = {name: verdict(name, difference) for name, difference in differences.items()}
    for name, difference in differences.items():
        if name != "random" and difference["interval"][0] <= 0 <= difference["interval"][1]:
            lines[name] += " There is no clear difference."
    is_guessing = summary["guess"] and summary["arms"]["self"]["interval"][0] <= summary["guess"]["score"]
    if is_guessing and differences["random"]["interval"][0] > 0:
        lines["random"] = f"{VERDICTS['random'][2]}: the pretrained model is not clearly better than guessing."
    own, random = results["self"], results["random"]
    efforts = [Effort.of("pretraining", results["pretrain"]), *(Effort.of("finetuning", run) for run in (own, random))]
    if reused:  # no budget would make that pretraining longer
        efforts[0].needed = 0
    if starved := too_short(efforts, seconds):
        lines["random"] = starved
        if "against" in lines:
            lines["against"] += " Both had the few steps that the budget allowed, so that may not hold."
    elif own["steps"] != random["steps"] and "revised_ends" in own | random:
        lines["random"] += f" The clock gave it {own['steps']:,} steps, and random weights {random['steps']:,}."
    if "tfidf" in lines and epochs_of(own) < 1:
        seen = f"{epochs_of(own):.0%} of the {own['rows']['train']:,}"
        lines["tfidf"] += f" They were not compared on the same labels: the network saw {seen} that TF-IDF had."
    if "reader_gain" in summary:
        alone = f"For the stock models, which have no match features: {lines['random']}"
        lines = {"readers": on_readers(summary, efforts[0], seconds)} | lines | {"random": alone}
    return [*lines.values(), *on_little_learnt(summary)]


def headline(summary: dict[str, Any]) -> str:
    best, test = summary["best"], summary["best"]["test"]
    what = f"a blend of {len(best['members'])} models" if len(best["members"]) > 1 else "one model"
    score, low, high = (100 * value for value in (best["score"], *best["interval"]))
    line = f"You got {what}, with a test {summary['metric']} of {score:.1f} (95% interval {low:.1f} to {high:.1f})."
    if not (guess := summary["guess"]):
        return line
    if "rmse" in test:
        ours, guessed = (f"{own['rmse']:.4g} and {own['mae']:.4g}" for own in (test, guess["test"]))
        return f"{line} Its RMSE and MAE are {ours}; {GUESSES['regression']} gives {guessed}."
    return f"{line} {GUESSES[summary['kind']].capitalize()} gives {100 * guess['score']:.1f}."


def score_rows(summary: dict[str, Any]) -> dict[str, tuple[str, dict[str, Any]]]:
    """Everything that has a test score, each with its title."""
    handed_over = {
        name: title for name, title in (("best", "Best system"), ("model", "model/ alone")) if name in summary
    }
    rows = {name: (title, summary[name]) for name, title in handed_over.items()}
    return rows | {name: (TITLES[name], arm) for name, arm in summary["arms"].items()}


def model_origin(summary: dict[str, Any]) -> str:
    origin = TITLES[summary["model_arm"]].lower()
    return f"{origin}, then taught by the blend" if summary.get("model", {}).get("distilled") else origin


def summary_text(summary: dict[str, Any]) -> str:
    """A summary that the first release wrote has no `headline`, `best` or `model`."""
    rows = ", ".join(f"{count:,} {role}" for role, count in summary["rows"].items())
    lines = [f"{summary['data']}: {summary['kind']}; {rows} rows", ""]
    lines += [summary["headline"], ""] if "headline" in summary else []
    lines.append(f"{'':20}test {summary['metric']} (95% interval)")
    for title, own in score_rows(summary).values():
        score, low, high = (100 * value for value in (own["score"], *own["interval"]))
        lines.append(f"{title:20}{score:.1f} ({low:.1f} to {high:.1f})")
    lines += ["", *summary["verdict"]]
    if summary["benefit"] is not None:
        lines.append(f"Benefit: {summary['benefit']:.0f}% of the off-the-shelf model's gain over random weights.")
    cut = summary["cut_share"]
    lines.append(f"Texts cut short for the networks: {cut['train']:.1%} of train, {cut['test']:.1%} of test.")
    lines += [f"Note: {note}" for note in summary["notes"]]
    folder = Path(summary["folder"])
    lines += ["", f"Model:  {folder} (the best system, for `selfpretrain predict`)"]
    lines += [
        f"        {folder / 'model'} (one stock model: {model_origin(summary)})",
        f"Report: {folder / 'report.html'}",
    ]
    return "\n".join(lines)
