"""Tell a pretraining run that learns nothing, by comparing each loss with what needs no learning from context."""

import math

from selfpretrain.data.corpus.sequences import Corpus
from selfpretrain.errors import CollapseError
from selfpretrain.training.runs.run import Run

# A healthy run may need this many steps, and this share of the run, to get below a constant's loss.
GRACE_STEPS, GRACE_SHARE = {"masked_loss": 200, "generator_loss": 200, "discriminator_loss": 2000}, 0.15


def entropy(share: float) -> float:
    share = min(max(share, 1e-6), 1 - 1e-6)
    return -share * math.log(share) - (1 - share) * math.log(1 - share)


def no_better_than_constant(figures: dict[str, float], corpus: Corpus) -> dict[str, float]:
    """The losses in `figures` that are not, each with the constant's."""
    constant = dict.fromkeys(("masked_loss", "generator_loss"), corpus.facts["unigram_entropy"])
    constant["discriminator_loss"] = entropy(figures.get("replaced_share", 0.5))
    return {name: bound for name, bound in constant.items() if figures.get(name, 0) > 0.99 * bound}


def no_better_than_counting(figures: dict[str, float], corpus: Corpus, unchanged: float) -> dict[str, float]:
    """The losses that need no context, each with what a model that reads one token at a time could score.

    That beats a constant: it copies the `unchanged` share of its targets, and knows that no special token is replaced.
    """
    blind = dict.fromkeys(("masked_loss", "generator_loss"), (1 - unchanged) * corpus.facts["unigram_entropy"])
    ordinary = corpus.facts["tokens"] / corpus.lengths.sum()
    blind["discriminator_loss"] = ordinary * entropy(figures.get("replaced_share", 0.5) / ordinary)
    return {name: bound for name, bound in blind.items() if figures.get(name, 0) > 0.97 * bound}


def warn_of_collapse(run: Run, held_out: dict[str, float], corpus: Corpus, step: int) -> None:
    run.warnings = {message: code for message, code in run.warnings.items() if code != "collapse"}  # of earlier steps
    for name, bound in no_better_than_constant(held_out, corpus).items():
        run.warn(
            f"The held-out {name} at step {step} is {held_out[name]:.3f}, and a constant output scores {bound:.3f}. "
            "The run is too short, or has collapsed: try a lower learning_rate.",
            "collapse",
        )


def warn_of_plateau(run: Run, figures: dict[str, float], corpus: Corpus, unchanged: float, is_warm: bool) -> None:
    if not (stuck := no_better_than_counting(figures, corpus, unchanged)):
        return
    name, bound = next(iter(stuck.items()))  # the generator first, as the discriminator can only follow it
    advice = "Raise max_steps; a lower max_seq_length also leaves the plateau sooner."
    run.warn(
        f"Pretraining ended on the unigram plateau: {name} is {figures[name]:.3f}, and a model that ignores all "
        f"context can score {bound:.3f}. It may finetune no better than random weights. "
        + (advice if is_warm else "The run ended during its warmup: lower warmup_steps, or raise max_steps."),
        "plateau",
    )


def stop_if_collapsed(figures: dict[str, float], corpus: Corpus, step: int, steps: int) -> None:
    """By the training loss, since overfitting raises the held-out one too."""
    guessing = math.log(len(corpus.token_counts))
    for name, bound in no_better_than_constant(figures, corpus).items():
        if step >= max(GRACE_STEPS[name], GRACE_SHARE * steps) or figures[name] > 1.5 * guessing:
            raise CollapseError(
                f"Pretraining collapsed: {name} at step {step} is {figures[name]:.3f}, and a constant output scores "
                f"{bound:.3f}. Lower learning_rate."
            )
