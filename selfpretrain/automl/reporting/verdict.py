"""The findings of a `fit` in words: first what the user got, and then whether pretraining helped."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from selfpretrain.models.licences import licences_in
from selfpretrain.tasks import KINDS

TITLES = {"self": "Self-pretrained", "random": "Random weights", "tfidf": "TF-IDF + linear", "against": "Off the shelf"}
TITLES |= {"crf": "CRF", "reader": "Reader, pretrained", "plain_reader": "Reader, plain", "tapt": "Published, adapted"}
TITLES |= {"offshelf": "Published, finetuned", "related": "Related checkpoint", "pretrain": "Pretraining"}
# What to say when self-pretraining is clearly ahead, clearly behind, or neither.
VERDICTS = {
    "random": ("Pretraining helped", "Pretraining hurt", "Pretraining made no clear difference"),
    "tfidf": ("The self-pretrained encoder beats TF-IDF", "TF-IDF is better here", "TF-IDF is as good here"),
    "crf": ("The self-pretrained encoder beats a CRF", "A CRF is better here", "A CRF is as good here"),
    "against": (
        "It beats the off-the-shelf model",
        "The off-the-shelf model is better",
        "It is level with the off-the-shelf model",
    ),
    "tapt": (
        "It beats the further pretrained published model",
        "The further pretrained published model is better",
        "It is level with the further pretrained published model",
    ),
}
NOT_PRETRAINED = (
    "Whether pretraining from scratch helps was not measured, as that was left out to save time. "
    "--own_networks true measures it, and needs five minutes or more on a CPU."
)
ENOUGH_PRETRAINING, ENOUGH_FINETUNING = 500, 200  # steps
PAST_SLOW_START = 600  # steps. Random weights lag far behind until then, or until half of their schedule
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
            under_way = min(PAST_SLOW_START, result.get("planned_steps", 0) // 2)
            enough = max(ENOUGH_FINETUNING, under_way, math.ceil(result["steps"] / epochs_of(result)))
        return cls(stage, result["steps"], min(enough, result.get("planned_steps", 0)))

    @property
    def is_short(self) -> bool:
        return self.steps < self.needed

    def __str__(self) -> str:
        return f"{self.stage} had {self.steps:,} of the {self.needed:,} steps that it needs"


def epochs_of(result: dict[str, Any]) -> float:
    return float(result["history"][-1]["epoch"])


def is_starved(results: dict[str, dict[str, Any]]) -> bool:
    stages = {"pretrain": "pretraining", "self": "finetuning", "random": "finetuning"}
    return any(Effort.of(stage, results[name]).is_short for name, stage in stages.items())


def gap_in_words(difference: dict[str, Any]) -> str:
    low, high = (100 * end for end in difference["interval"])
    return f"{100 * difference['value']:+.1f} points for self-pretraining (95% interval {low:+.1f} to {high:+.1f})"


def verdict(other: str, difference: dict[str, Any]) -> str:
    (low, high), (ahead, behind, level) = difference["interval"], VERDICTS[other]
    return f"{ahead if low > 0 else behind if high < 0 else level}: {gap_in_words(difference)}."


def beats_guessing(summary: dict[str, Any], arm: str) -> bool:
    return summary["arms"][arm]["interval"][0] > (summary["guess"]["score"] if summary["guess"] else 0)


def compared(summary: dict[str, Any], ours: str, other: str, difference: dict[str, Any], wording: str) -> str:
    """Of two arms that know nothing, one may still be ahead."""
    low, high = difference["interval"]
    winner = ours if low > 0 else other if high < 0 else None
    if winner and not beats_guessing(summary, winner):
        return f"{TITLES[ours]} against {TITLES[other]}: neither is clearly better than guessing."
    return verdict(wording, difference) + " There is no clear difference." * (not winner and wording != "random")


def too_short(efforts: list[Effort], seconds: float, reused: bool) -> str | None:
    """The first of the `efforts` is the pretraining's."""
    opening = "Whether pretraining helps is open, as the budget was too short to tell"
    if reused and efforts[0].is_short:
        return f"{opening}: the earlier {efforts[0]}. Leave --pretrained out, and give a larger --budget."
    worst = max(efforts, key=lambda effort: effort.needed / effort.steps)
    if not worst.is_short:
        return None
    minutes = math.ceil(MARGIN * seconds / 60 * worst.needed / worst.steps)
    return f"{opening}: {worst}. On this machine, --budget {minutes}m would do."


def on_readers(summary: dict[str, Any], pretraining: Effort, seconds: float, reused: bool) -> str:
    """They have the same features and steps. Only one is given the pretrained encoder's states."""
    own, plain = summary["arms"]["reader"], summary["arms"]["plain_reader"]
    needed = min(own["planned_steps"], max(ENOUGH_FINETUNING, own["steps_an_epoch"]))
    efforts = [pretraining, *(Effort("a reader", arm["steps"], needed) for arm in (own, plain))]
    if starved := too_short(efforts, seconds, reused):
        return starved
    line = compared(summary, "reader", "plain_reader", summary["reader_gain"], "random")
    unequal = f" The clock gave it {own['steps']:,} steps with the encoder, and {plain['steps']:,} without."
    return f"{line} That compares one reader with and without the encoder.{unequal * (own['steps'] != plain['steps'])}"


def on_little_learnt(summary: dict[str, Any]) -> list[str]:
    guess = summary["guess"]["score"] if summary["guess"] else 0
    if guess >= 1 or (share := (summary["best"]["score"] - guess) / (1 - guess)) >= LITTLE_LEARNT:
        return []
    how_far = f"gets only {share:.0%} of the way from guessing to a perfect score"
    how_far = how_far if summary["best"]["interval"][0] > guess else "is not clearly better than guessing"
    return [
        f"Little could be learnt from these {summary['rows']['train']:,} labelled rows: the best system {how_far}. "
        "More labels may do better."
    ]


def verdicts(
    summary: dict[str, Any], results: dict[str, dict[str, Any]], seconds: float, reused: bool = False
) -> dict[str, str]:
    """Return a sentence for each comparison. The first says whether pretraining helped.

    `results` are those of the runs, by arm, and of `pretrain`.
    """
    if "self" not in results:
        return {"random": NOT_PRETRAINED}
    efforts = {name: Effort.of("finetuning", result) for name, result in results.items() if name != "pretrain"}
    pretraining, lines = Effort.of("pretraining", results["pretrain"]), {}
    for name, difference in summary["differences"].items():
        if name not in VERDICTS or (name == "tapt" and "tapt_gain" in summary):
            continue
        low, high = difference["interval"]
        losers = [efforts.get(name)] if low > 0 else [efforts["self"], pretraining] if high < 0 else []
        if starved := next((effort for effort in losers if effort and effort.is_short), None):
            loser = TITLES[name if low > 0 else "self"]
            lines[name] = (
                f"Against {TITLES[name]} it is too short to tell: {gap_in_words(difference)}. {loser}: {starved}."
            )
        else:
            lines[name] = compared(summary, "self", name, difference, name)

    own, random = results["self"], results["random"]
    if open_question := too_short([pretraining, efforts["self"], efforts["random"]], seconds, reused):
        lines["random"] = open_question
    elif own["steps"] != random["steps"] and "revised_ends" in own | random:
        lines["random"] += f" The clock gave it {own['steps']:,} steps, and random weights {random['steps']:,}."
    if "tfidf" in lines and epochs_of(own) < 1:
        seen = f"{epochs_of(own):.0%} of the {own['rows']['train']:,}"
        lines["tfidf"] += f" They were not compared on the same labels: the network saw {seen} that TF-IDF had."
    if "reader_gain" in summary:
        alone = f"For the stock models, which have no match features: {lines['random']}"
        lines = {"readers": on_readers(summary, pretraining, seconds, reused)} | lines | {"random": alone}
    return lines


def with_licence(name: str, summary: dict[str, Any]) -> str:
    licences = licences_in(summary.get("published", {}))
    return f"{name} (licence: {licences[name]})" if name in licences else name


def headline(summary: dict[str, Any]) -> str:
    best, test, guessing = summary["best"], summary["best"]["test"], KINDS[summary["kind"]].guessing
    what = f"a blend of {len(best['members'])} models" if len(best["members"]) > 1 else "one model"
    score, low, high = (100 * value for value in (best["score"], *best["interval"]))
    line = f"You got {what}, with a test {summary['metric']} of {score:.1f} (95% interval {low:.1f} to {high:.1f})."
    if (guess := summary["guess"]) and "rmse" in test:
        ours, guessed = (f"{own['rmse']:.4g} and {own['mae']:.4g}" for own in (test, guess["test"]))
        line += f" Its RMSE and MAE are {ours}; {guessing} gives {guessed}."
    elif guess:
        line += f" {guessing.capitalize()} gives {100 * guess['score']:.1f}."
    if "score_on_all" in best:
        repeats = f"the test rows whose text it learnt from, or nearly ({summary['repeated_test_rows']:,})"
        line += f" That leaves out {repeats}; with them it scores {100 * best['score_on_all']:.1f}."
    if outside := best["outside_weights"]:
        line += f" It builds on outside weights: {', '.join(with_licence(name, summary) for name in outside)}."
    return line


def score_rows(summary: dict[str, Any]) -> dict[str, tuple[str, dict[str, Any]]]:
    """Everything that has a test score, each with its title."""
    systems = {"best": "Best system", "model": "model/ alone", "own": "Your data alone"}
    rows = {name: (title, summary[name]) for name, title in systems.items() if name in summary}
    return rows | {name: (TITLES.get(name, name), arm) for name, arm in summary["arms"].items()}


def model_origin(summary: dict[str, Any]) -> str:
    """Empty if no network was finetuned, and so there is no model/."""
    if not summary["model_arm"]:
        return ""
    origin = TITLES[summary["model_arm"]].lower()
    return f"{origin}, then taught by the blend" if summary.get("model", {}).get("distilled") else origin


def summary_text(summary: dict[str, Any]) -> str:
    """Return the closing message. It is about the model that was kept, and the report has the rest."""
    rows = ", ".join(f"{count:,} {role}" for role, count in summary["rows"].items())
    lines = [f"{summary['data']}: {summary['kind']}; {rows} rows"]
    if "best" in summary:  # a summary that the first release wrote has only arms
        members = ", ".join(f"{own['name']} ({own['weight']:.0%})" for own in summary["best"]["members"])
        lines += [summary["headline"], f"It is made of {members}."]
    else:
        lines += [
            f"{title}: test {summary['metric']} {100 * arm['score']:.1f}" for title, arm in score_rows(summary).values()
        ]
    lines += summary.get("main_findings", summary["verdict"])
    if summary["benefit"] is not None:
        lines.append(f"Benefit: {summary['benefit']:.0f}% of the off-the-shelf model's gain over random weights.")
    if (cut := summary["cut_share"])["train"] or cut["test"]:
        lines.append(f"Texts cut short for the networks: {cut['train']:.1%} of train, {cut['test']:.1%} of test.")
    about_an_arm = tuple(f"{title}: " for title in TITLES.values())
    lines += [f"Note: {note}" for note in summary["notes"] if not note.startswith(about_an_arm)]
    folder = Path(summary["folder"])
    lines += ["", f"Model:  {folder} (the best system, for `selfpretrain predict`)"]
    if origin := model_origin(summary):
        lines.append(f"        {folder / 'model'} (one stock model: {origin})")
    return "\n".join([*lines, f"Report: {folder / 'report.html'}"])
