"""Warn of a finetuning run that is no better than chance, and name the likeliest cause."""

from typing import Any

from selfpretrain.models.checkpoint_origin import steps_from_scratch
from selfpretrain.tasks.metrics.scored_split import Scored
from selfpretrain.training.runs.run import Run

FEW_STEPS = 100  # of finetuning
SHORT_PRETRAINING = 1000  # steps


def likely_cause(run: Run, state: Any) -> str:
    """Return advice for a model at chance, from its Trainer's state."""
    if not run.trains:
        return "Check that the checkpoint was finetuned for this task."
    losses = [entry["loss"] for entry in state.log_history if "loss" in entry]
    if len(losses) > 1 and losses[-1] < losses[0] / 2:
        return "It learnt the training rows by heart. Try more labelled rows, and check the text and label columns."
    if state.global_step < FEW_STEPS:
        return f"It trained for only {state.global_step} steps. Raise num_train_epochs or max_steps."
    pretraining_steps = steps_from_scratch(run.start) if run.start else None
    is_short = pretraining_steps is not None and pretraining_steps < SHORT_PRETRAINING
    if is_short and run.layer_decay < 0.9:
        return (
            f"A layer_decay of {run.layer_decay:g} nearly freezes layers that had only {pretraining_steps} steps "
            "of pretraining. Try --layer_decay 1, or pretrain for longer."
        )
    rate = run.args.learning_rate
    advice = f"The training loss hardly fell. Try a learning_rate of {rate * 5:.2g}, and of {rate / 5:.2g}."
    if is_short:
        advice += f" The checkpoint had only {pretraining_steps} steps of pretraining, so compare it with --arm random."
    return advice


def warn_of_chance(run: Run, scored: dict[str, Scored], state: Any) -> None:
    for split, result in scored.items():
        for task, part in (result.parts or {"": result}).items():  # only a multitask run has parts
            rows = f"{task} {split}".strip()
            if part.constant:
                run.warn(
                    f"The model gives every {rows} row the same answer. {likely_cause(run, state)}", "constant_output"
                )
            elif part.near_chance:
                run.warn(
                    f"The model is little better than chance on the {rows} rows. {likely_cause(run, state)}",
                    "near_chance",
                )
