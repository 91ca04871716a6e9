"""Detect a pretraining run that learns nothing, by comparing its losses with those of models that use no context."""

import math

from selfpretrain.data.corpus.sequences import Corpus
from selfpretrain.errors import CollapseError
from selfpretrain.training.runs.run import Run

# A healthy run may need this many steps, and this share of the run, to beat a model whose output is a constant.
GRACE_STEPS, GRACE_SHARE = {"masked_loss": 200, "generator_loss": 200, "discriminator_loss": 2000}, 0.15


def entropy(share: float) -> float:
    """Return the entropy of a yes or no that is yes in this share of cases."""
    share = min(max(share, 1e-6), 1 - 1e-6)
    return -share * math.log(share) - (1 - share) * math.log(1 - share)


def no_better_than_constant(metrics: dict[str, float], corpus: Corpus) -> dict[str, float]:
    """Return the losses that do not beat a constant output's by 1%, each with that constant's loss."""
    constant = dict.fromkeys(("masked_loss", "generator_loss"), corpus.facts["unigram_entropy"])
    constant["discriminator_loss"] = entropy(metrics.get("replaced_share", 0.5))
    return {name: bound for name, bound in constant.items() if metrics.get(name, 0) > 0.99 * bound}


def no_better_than_counting(metrics: dict[str, float], corpus: Corpus, unchanged: float) -> dict[str, float]:
    """Return the losses that do not beat a unigram model's by 3%, each with that model's loss.

    That model beats a constant: it copies the `unchanged` share of its targets, which masking left as they were, and
    it knows that no special token is replaced.
    """
    unigram = dict.fromkeys(("masked_loss", "generator_loss"), (1 - unchanged) * corpus.facts["unigram_entropy"])
    ordinary = corpus.facts["tokens"] / corpus.lengths.sum()  # the share of the tokens that are not special
    unigram["discriminator_loss"] = ordinary * entropy(metrics.get("replaced_share", 0.5) / ordinary)
    return {name: bound for name, bound in unigram.items() if metrics.get(name, 0) > 0.97 * bound}


def warn_of_collapse(run: Run, held_out: dict[str, float], corpus: Corpus, step: int) -> None:
    """Warn if a validation loss is no better than a constant's. This replaces any such warning of an earlier step."""
    run.warnings = {message: code for message, code in run.warnings.items() if code != "collapse"}
    for name, bound in no_better_than_constant(held_out, corpus).items():
        run.warn(
            f"The held-out {name} at step {step} is {held_out[name]:.3f}, and a constant output scores {bound:.3f}. "
            "The run is too short, or has collapsed: try a lower learning_rate.",
            "collapse",
        )


def warn_of_plateau(
    run: Run, metrics: dict[str, float], corpus: Corpus, unchanged: float, is_past_warmup: bool
) -> None:
    """Warn if the run ended with a loss that is no better than a unigram model's."""
    if not (stuck := no_better_than_counting(metrics, corpus, unchanged)):
        return
    name, bound = next(iter(stuck.items()))  # the generator first, as the discriminator can only follow it
    advice = "Raise max_steps; a lower max_seq_length also leaves the plateau sooner."
    run.warn(
        f"Pretraining ended on the unigram plateau: {name} is {metrics[name]:.3f}, and a model that ignores all "
        f"context can score {bound:.3f}. It may finetune no better than random weights. "
        + (advice if is_past_warmup else "The run ended during its warmup: lower warmup_steps, or raise max_steps."),
        "plateau",
    )


def stop_if_collapsed(metrics: dict[str, float], corpus: Corpus, step: int, steps: int) -> None:
    """Raise if a training loss stays at a constant's. The validation loss would not do: overfitting raises it too."""
    uniform_loss = math.log(len(corpus.token_counts))  # that of a blind guess. A loss far above it gets no grace.
    for name, bound in no_better_than_constant(metrics, corpus).items():
        if step >= max(GRACE_STEPS[name], GRACE_SHARE * steps) or metrics[name] > 1.5 * uniform_loss:
            raise CollapseError(
                f"Pretraining collapsed: {name} at step {step} is {metrics[name]:.3f}, and a constant output scores "
                f"{bound:.3f}. Lower learning_rate."
            )
