"""Tell a pretraining run that learns nothing, by comparing each loss with the best that a constant output could do."""

import math

from selfpretrain.data.corpus import Corpus
from selfpretrain.errors import CollapseError
from selfpretrain.training.run import Run

# A healthy run may need this many steps, and this share of the run, to get below a constant's loss.
GRACE_STEPS, GRACE_SHARE = {"masked_loss": 200, "generator_loss": 200, "discriminator_loss": 2000}, 0.15


def no_better_than_constant(figures: dict[str, float], corpus: Corpus) -> dict[str, float]:
    """The losses in `figures` that are not, each with the constant's."""
    share = min(max(figures.get("replaced_share", 0.5), 1e-6), 1 - 1e-6)
    constant = dict.fromkeys(("masked_loss", "generator_loss"), corpus.facts["unigram_entropy"])
    constant["discriminator_loss"] = -share * math.log(share) - (1 - share) * math.log(1 - share)
    return {name: bound for name, bound in constant.items() if figures.get(name, 0) > 0.99 * bound}


def warn_of_collapse(run: Run, held_out: dict[str, float], corpus: Corpus, step: int) -> None:
    run.warnings[:] = [warning for warning in run.warnings if not warning.startswith("The held-out")]
    for name, bound in no_better_than_constant(held_out, corpus).items():
        run.warn(
            f"The held-out {name} at step {step} is {held_out[name]:.3f}, and a constant output scores {bound:.3f}. "
            "The run is too short, or has collapsed: try a lower learning_rate."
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
