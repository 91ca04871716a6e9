"""The findings of `fit --published` in words: what the user's data gives alone, and what a published model adds."""

from typing import Any

from selfpretrain.automl.reporting.verdict import (
    ENOUGH_PRETRAINING,
    Effort,
    Results,
    by_outcome,
    first_short,
    gain_in_words,
    score_in_words,
)

NO_OUTSIDE_WEIGHTS = (
    "If you may download a model, --published auto adds a published encoder to the blend, and reports what that gains."
)


def own_data_finding(summary: dict[str, Any]) -> str:
    """Return a sentence on the score of the best ensemble without outside weights."""
    line = f"Without the published model, your data gives {score_in_words(summary, 'own')}."
    if "self" not in summary["arms"]:
        return f"{line} No encoder was pretrained on it."
    if "offshelf" in summary["arms"]:
        return f"{line} Those models had only part of the budget."
    return line


def outside_gain_finding(summary: dict[str, Any], finetuning: Effort | None) -> str:
    """Return a sentence on what the outside weights add to that score."""
    gain = summary["outside_gain"]
    gap = f"{gain_in_words(gain)} against the best blend without it"
    too_short = f"The budget was too short to tell what the published model adds. So far it gives {gap}, but"
    if gain["interval"][0] <= 0:  # a clear gain needs no caveat
        if summary.get("published", {}).get("only_frozen"):
            return f"{too_short} it was not finetuned."
        if finetuning and finetuning.is_short:
            return f"{too_short} {finetuning}."
        if not summary["best"]["outside_weights"]:
            return "The published model added nothing on validation, so the blend does without it."
    return f"The published model {by_outcome(gain, 'helped', 'hurt', 'made no clear difference')}: {gap}."


def further_pretraining_finding(summary: dict[str, Any], results: Results) -> str:
    """Return a sentence on the arm `tapt` against the arm `offshelf`."""
    subject = "Further pretraining of the published model on your text"
    if "tapt_gain" not in summary:
        return f"{subject} was not measured. Pass --tapt_steps {ENOUGH_PRETRAINING} to measure it."
    gain, arm = summary["tapt_gain"], summary["arms"]["tapt"]
    needed = min(ENOUGH_PRETRAINING, arm.get("most_pretraining_steps", ENOUGH_PRETRAINING))
    pretraining = Effort("pretraining", arm.get("pretraining_steps", ENOUGH_PRETRAINING), needed)
    adapted, plain = (Effort.of("finetuning", results[name]) for name in ("tapt", "offshelf"))
    if short := first_short([plain] if gain["interval"][0] > 0 else [pretraining, adapted]):
        return f"{subject} gives {gain_in_words(gain)}, but the budget was too short to tell: {short}."
    return f"{subject} {by_outcome(gain, 'helped', 'hurt', 'made no clear difference')}: {gain_in_words(gain)}."


def outside_findings(summary: dict[str, Any], results: Results) -> list[str]:
    """Return the sentences above, in that order, or none if the fit had no published model."""
    if "own" not in summary:
        return []
    arm = next((name for name in ("offshelf", "tapt") if name in results), None)
    finetuning = Effort.of("finetuning", results[arm]) if arm else None
    lines = [own_data_finding(summary), outside_gain_finding(summary, finetuning)]
    if arm == "offshelf":
        lines.append(further_pretraining_finding(summary, results))
    return lines
