"""The findings of a fit in words: what the user got, whether pretraining helped, and the closing message.

A *difference* or *gain* is a dictionary with a `value` and its 95% `interval`. It is clear if that excludes zero.
"""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from selfpretrain.models.licences import licences_in
from selfpretrain.tasks import KINDS

Results = dict[str, dict[str, Any]]  # the result.json of each arm that a script trained, and that of `pretrain`

TITLES = {  # of the arms, in tables and figures
    "self": "Self-pretrained",
    "random": "Random weights",
    "tfidf": "TF-IDF + linear",
    "against": "Off the shelf",
    "crf": "CRF",
    "reader": "Reader, pretrained",
    "plain_reader": "Reader, plain",
    "tapt": "Published, adapted",
    "offshelf": "Published, finetuned",
    "related": "Related checkpoint",
    "pretrain": "Pretraining",
}
NAMES = {  # of the arms that the verdict compares, within a sentence
    "self": "the self-pretrained encoder",
    "random": "the same encoder without pretraining",
    "tfidf": "TF-IDF",
    "crf": "a CRF",
    "against": "the off-the-shelf model",
    "tapt": "the further pretrained published model",
    "reader": "the reader with the pretrained encoder",
    "plain_reader": "the same reader without the encoder",
}
COMPARED_WITH_SELF = ("random", "tfidf", "crf", "against", "tapt")
NOT_PRETRAINED = (
    "Whether pretraining from scratch helps was not measured, to save time. "
    "Pass --own_networks true to measure it. On a CPU, that needs five minutes or more."
)
ENOUGH_PRETRAINING, ENOUGH_FINETUNING = 500, 200  # steps, for a comparison to count
PAST_SLOW_START = 600  # steps. Random weights lag far behind until then, or until half of their schedule.
BUDGET_MARGIN = 1.3  # the suggested budget is this many times the estimate
LITTLE_LEARNT = 1 / 3  # of the way from the score of guessing to a perfect score


@dataclass
class Effort:
    """The steps that a run had before its time was up, and the steps that it needs for a fair comparison."""

    stage: str  # its name in a sentence
    steps: int
    needed: int

    @classmethod
    def of(cls, stage: str, result: dict[str, Any]) -> "Effort":
        """Read the effort of `pretraining` or `finetuning` from a run's result.

        A run that the clock did not shorten has had all that it needs. Finetuning needs at least one epoch.
        """
        planned, enough = result.get("planned_steps", 0), ENOUGH_PRETRAINING
        if stage == "finetuning":
            one_epoch = math.ceil(result["steps"] / epochs_of(result))
            enough = max(ENOUGH_FINETUNING, min(PAST_SLOW_START, planned // 2), one_epoch)
        return cls(stage, result["steps"], min(enough, planned))

    @property
    def is_short(self) -> bool:
        return self.steps < self.needed

    def __str__(self) -> str:
        return f"{self.stage} had {self.steps:,} of the {self.needed:,} steps that it needs"


def epochs_of(result: dict[str, Any]) -> float:
    return float(result["history"][-1]["epoch"])


def first_short(efforts: list[Effort]) -> Effort | None:
    return next((effort for effort in efforts if effort.is_short), None)


def is_starved(results: Results) -> bool:
    """Return whether the clock left pretraining, or either arm's finetuning, too few steps to be compared."""
    stages = {"pretrain": "pretraining", "self": "finetuning", "random": "finetuning"}
    return any(Effort.of(stage, results[name]).is_short for name, stage in stages.items())


def guess_score(summary: dict[str, Any]) -> float:
    """Return the score of blind guessing, or 0 for a task that has none."""
    return summary["guess"]["score"] if summary["guess"] else 0


def by_outcome(difference: dict[str, Any], ahead: str, behind: str, unclear: str) -> str:
    """Return one of three words, by whether the difference is clearly positive, clearly negative, or neither."""
    low, high = difference["interval"]
    if low > 0:
        return ahead
    return behind if high < 0 else unclear


def gain_in_words(difference: dict[str, Any]) -> str:
    low, high = (100 * end for end in difference["interval"])
    return f"{100 * difference['value']:+.1f} points (95% interval {low:+.1f} to {high:+.1f})"


def score_in_words(summary: dict[str, Any], system: str) -> str:
    score, low, high = (100 * value for value in (summary[system]["score"], *summary[system]["interval"]))
    return f"a test {summary['metric']} of {score:.1f} (95% interval {low:.1f} to {high:.1f})"


def verdict(other: str, difference: dict[str, Any]) -> str:
    """Return a sentence on the difference between the pretrained arm and another."""
    if other in ("random", "plain_reader"):
        outcome = by_outcome(difference, "helped", "hurt", "made no clear difference")
        return f"Pretraining {outcome}: {gain_in_words(difference)} against {NAMES[other]}."
    outcome = by_outcome(difference, "beats", "loses to", "is not clearly better or worse than")
    return f"The self-pretrained encoder {outcome} {NAMES[other]}: {gain_in_words(difference)}."


def compare(summary: dict[str, Any], ours: str, other: str, difference: dict[str, Any]) -> str:
    """Return the verdict on two arms, unless the winner only guesses: of two that know nothing, one may still lead."""
    winner = by_outcome(difference, ours, other, "")
    if winner and not summary["arms"][winner]["interval"][0] > guess_score(summary):
        return f"There is no winner: neither {NAMES[ours]} nor {NAMES[other]} is clearly better than guessing."
    return verdict(other, difference)


def too_short_to_tell(pretraining: Effort, finetunings: list[Effort], seconds: float, reused: bool) -> str | None:
    """Return a sentence with the budget that a verdict on pretraining needs, or None if every run had its steps."""
    opening = "The budget was too short to tell whether pretraining helps"
    if reused and pretraining.is_short:
        return f"{opening}: the earlier {pretraining}. Leave --pretrained out, and give a larger --budget."
    worst = max([pretraining, *finetunings], key=lambda effort: effort.needed / effort.steps)
    if not worst.is_short:
        return None
    minutes = math.ceil(BUDGET_MARGIN * seconds / 60 * worst.needed / worst.steps)
    return f"{opening}: {worst}. On this machine, --budget {minutes}m should be enough."


def unequal_steps(pretrained: int, plain: int) -> str:
    """Return a sentence to append if two arms took different numbers of steps, and otherwise nothing."""
    if pretrained == plain:
        return ""
    return f" There was time for {pretrained:,} steps with pretraining, and {plain:,} without."


def compare_readers(summary: dict[str, Any], pretraining: Effort, seconds: float, reused: bool) -> str:
    """Return the verdict on the two readers. They differ only in that one is given the pretrained encoder's states."""
    reader, plain = summary["arms"]["reader"], summary["arms"]["plain_reader"]
    needed = min(reader["planned_steps"], max(ENOUGH_FINETUNING, reader["steps_an_epoch"]))
    efforts = [Effort("a reader", arm["steps"], needed) for arm in (reader, plain)]
    if too_short := too_short_to_tell(pretraining, efforts, seconds, reused):
        return too_short
    line = compare(summary, "reader", "plain_reader", summary["reader_gain"])
    return line + unequal_steps(reader["steps"], plain["steps"])


def verdicts(summary: dict[str, Any], results: Results, seconds: float, reused: bool = False) -> dict[str, str]:
    """Return a sentence for each comparison, by the other arm's name. The first says whether pretraining helped.

    `seconds` is the time that the fit had, and `reused` says whether it took its pretraining from an earlier one.
    """
    if "self" not in results:
        return {"random": NOT_PRETRAINED}
    finetuning = {name: Effort.of("finetuning", result) for name, result in results.items() if name != "pretrain"}
    pretraining = Effort.of("pretraining", results["pretrain"])
    efforts = {name: [effort] for name, effort in finetuning.items()} | {"self": [finetuning["self"], pretraining]}
    lines = {}
    for name, difference in summary["differences"].items():
        if name not in COMPARED_WITH_SELF or (name == "tapt" and "tapt_gain" in summary):
            continue  # with `tapt_gain`, that arm is compared with `offshelf` instead
        loser = by_outcome(difference, name, "self", "")
        if short := first_short(efforts.get(loser, [])):  # it might have won with more time
            lines[name] = (
                f"The self-pretrained encoder scores {gain_in_words(difference)} against {NAMES[name]}, "
                f"but the budget was too short to tell. For {NAMES[loser]}, {short}."
            )
        else:
            lines[name] = compare(summary, "self", name, difference)

    pretrained, random = results["self"], results["random"]
    if too_short := too_short_to_tell(pretraining, [finetuning["self"], finetuning["random"]], seconds, reused):
        lines["random"] = too_short
    elif "revised_ends" in pretrained | random:  # the clock shortened one of them
        lines["random"] += unequal_steps(pretrained["steps"], random["steps"])
    if "tfidf" in lines and epochs_of(pretrained) < 1:
        seen = f"{epochs_of(pretrained):.0%} of the {pretrained['rows']['train']:,}"
        lines["tfidf"] += f" They were not compared on the same labels: the network saw {seen} that TF-IDF had."
    if "reader_gain" in summary:
        lines["random"] = f"For the encoder alone, without a reader: {lines['random']}"
        lines = {"readers": compare_readers(summary, pretraining, seconds, reused)} | lines
    return lines


def little_learnt_finding(summary: dict[str, Any]) -> list[str]:
    """Return a sentence if the best system is not much better than guessing, and otherwise none."""
    guess = guess_score(summary)
    if guess >= 1 or (share := (summary["best"]["score"] - guess) / (1 - guess)) >= LITTLE_LEARNT:
        return []
    if summary["best"]["interval"][0] > guess:
        finding = f"gets only {share:.0%} of the way from guessing to a perfect score"
    else:
        finding = "is not clearly better than guessing"
    return [
        f"Little could be learnt from these {summary['rows']['train']:,} labelled rows: the best system {finding}. "
        "More labels may help."
    ]


def headline(summary: dict[str, Any]) -> str:
    """Return the sentences on what the user got: its score, that of guessing, and any outside weights in it."""
    best, test, guessing = summary["best"], summary["best"]["test"], KINDS[summary["kind"]].guessing
    what = f"a blend of {len(best['members'])} models" if len(best["members"]) > 1 else "one model"
    line = f"You got {what}, with {score_in_words(summary, 'best')}."
    if (guess := summary["guess"]) and "rmse" in test:
        errors, guessed = (f"{metrics['rmse']:.4g} and {metrics['mae']:.4g}" for metrics in (test, guess["test"]))
        line += f" Its RMSE and MAE are {errors}; {guessing} gives {guessed}."
    elif guess:
        line += f" {guessing.capitalize()} gives {100 * guess['score']:.1f}."
    if "score_on_all" in best:
        duplicates = f"the test rows that repeat or nearly repeat a training row ({summary['repeated_test_rows']:,})"
        line += f" The score leaves out {duplicates}. With them, it is {100 * best['score_on_all']:.1f}."
    if outside := best["outside_weights"]:
        licences = licences_in(summary.get("published", {}))
        credited = [f"{name} (licence: {licences[name]})" if name in licences else name for name in outside]
        line += f" It builds on published weights: {', '.join(credited)}."
    return line


def score_rows(summary: dict[str, Any]) -> dict[str, tuple[str, dict[str, Any]]]:
    """Return the title and the summary's entry of everything that has a test score, by its name."""
    systems = {"best": "Best system", "model": "model/ alone", "own": "Your data alone", "text_alone": "The text alone"}
    rows = {name: (title, summary[name]) for name, title in systems.items() if name in summary}
    return rows | {name: (TITLES.get(name, name), arm) for name, arm in summary["arms"].items()}


def model_origin(summary: dict[str, Any]) -> str:
    """Return a few words on how model/ was trained, or nothing if no network was finetuned."""
    if not summary["model_arm"]:
        return ""
    origin = TITLES[summary["model_arm"]].lower()
    return f"{origin}, then distilled from the blend" if summary.get("model", {}).get("distilled") else origin


def summary_text(summary: dict[str, Any]) -> str:
    """Return the closing message. It is about the model that was kept, and the report has the rest."""
    rows = ", ".join(f"{count:,} {split}" for split, count in summary["rows"].items())
    lines = [f"{summary['data']}: {summary['kind']}; {rows} rows"]
    if "best" in summary:
        members = ", ".join(f"{member['name']} ({member['weight']:.0%})" for member in summary["best"]["members"])
        lines += [summary["headline"], f"Its members, with their weights in the blend: {members}."]
    else:  # a summary that the first release wrote has only arms
        for title, arm in score_rows(summary).values():
            lines.append(f"{title}: test {summary['metric']} {100 * arm['score']:.1f}")
    lines += summary.get("main_findings", summary["verdict"])
    if summary["benefit"] is not None:
        share = f"{summary['benefit']:.0f}%"
        lines.append(f"Benefit: self-pretraining gets {share} of the off-the-shelf model's gain over random weights.")
    train, test = summary["cut_share"]["train"], summary["cut_share"]["test"]
    if train or test:
        lines.append(f"For the networks, {train:.1%} of training texts and {test:.1%} of test texts were truncated.")
    about_an_arm = tuple(f"{title}: " for title in TITLES.values())
    lines += [f"Note: {note}" for note in summary["notes"] if not note.startswith(about_an_arm)]
    folder = Path(summary["folder"])
    lines += ["", f"Model:  {folder} (the best system, for `selfpretrain predict`)"]
    if origin := model_origin(summary):
        lines.append(f"        {folder / 'model'} (the best of the networks, which transformers can load: {origin})")
    return "\n".join([*lines, f"Report: {folder / 'report.html'}"])
