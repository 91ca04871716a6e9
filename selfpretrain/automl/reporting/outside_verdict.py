"""The findings of `fit --published` in words: what the user's data gives, and what outside text adds to that."""

from typing import Any

from selfpretrain.automl.reporting.verdict import ENOUGH_PRETRAINING, Effort

NO_OUTSIDE_WEIGHTS = (
    "If you may download a model, --published auto lets a published encoder in, and says what that was worth."
)


def points(gain: dict[str, Any]) -> str:
    low, high = (100 * end for end in gain["interval"])
    return f"{100 * gain['value']:+.1f} points (95% interval {low:+.1f} to {high:+.1f})"


def on_own_data(summary: dict[str, Any]) -> str:
    score, low, high = (100 * value for value in (summary["own"]["score"], *summary["own"]["interval"]))
    line = f"Your data alone gives a test {summary['metric']} of {score:.1f} (95% interval {low:.1f} to {high:.1f})"
    if "self" not in summary["arms"]:
        return f"{line}, from the cheap members only."
    return line + (", in its share of the budget." if "offshelf" in summary["arms"] else ".")


def on_outside_gain(summary: dict[str, Any], finetuning: Effort | None) -> str:
    gain, opening = summary["outside_gain"], "What the outside weights add is open, as the budget was too short to tell"
    low, high = gain["interval"]
    if low > 0:
        return f"The outside weights helped: {points(gain)} on top of that."
    if summary.get("published", {}).get("only_frozen"):
        return f"{opening}: {points(gain)} so far, but they were not finetuned."
    if finetuning and finetuning.is_short:
        return f"{opening}: {points(gain)} so far, but their {finetuning}."
    if not summary["best"]["outside_weights"]:
        return "The outside weights added nothing on validation, so the best system does without them."
    return f"The outside weights {'hurt' if high < 0 else 'made no clear difference'}: {points(gain)}."


def on_further_pretraining(summary: dict[str, Any], results: dict[str, dict[str, Any]]) -> str:
    subject = "Further pretraining the published encoder on your text"
    if "tapt_gain" not in summary:
        return f"{subject} was not measured. --tapt_steps {ENOUGH_PRETRAINING} forces it."
    gain, steps = summary["tapt_gain"], summary["arms"]["tapt"].get("pretraining_steps", ENOUGH_PRETRAINING)
    needed = min(ENOUGH_PRETRAINING, summary["arms"]["tapt"].get("most_pretraining_steps", ENOUGH_PRETRAINING))
    low, high = gain["interval"]
    adapted, plain = (Effort.of("finetuning", results[name]) for name in ("tapt", "offshelf"))
    losers = [plain] if low > 0 else [Effort("pretraining", steps, needed), adapted]
    if starved := next((effort for effort in losers if effort.is_short), None):
        return f"{subject} is too short to tell: {points(gain)}, but {starved}."
    return (
        f"{subject} {'added more' if low > 0 else 'hurt' if high < 0 else 'made no clear difference'}: {points(gain)}."
    )


def on_outside_weights(summary: dict[str, Any], results: dict[str, dict[str, Any]]) -> list[str]:
    """`results` are those of the runs, by arm."""
    if "own" not in summary:
        return []
    arm = next((name for name in ("offshelf", "tapt") if name in results), None)
    lines = [on_own_data(summary), on_outside_gain(summary, Effort.of("finetuning", results[arm]) if arm else None)]
    return lines + [on_further_pretraining(summary, results)] if arm == "offshelf" else lines
