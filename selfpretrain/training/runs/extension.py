"""Extend a finished pretraining run to a larger `max_steps`, from its last checkpoint and its optimizer's state.

The steps at which a run was extended are its key `extended_at`. They are part of its identity, as its learning rate
fell and rose again there. A longer run that starts from random weights is therefore another run.
A run whose end a clock has moved is not extended, as its recipe could not repeat both parts.
"""

import shutil
from pathlib import Path
from typing import Any

from selfpretrain.config.merge import Recipe
from selfpretrain.config.script_code import is_same_code
from selfpretrain.errors import InputError
from selfpretrain.records import IDENTITY, RESULT, read_stored
from selfpretrain.storage import digest, read_json, write_json
from selfpretrain.training.runs import folder as folders

KEY = "pretrain.extended_at"


def earlier_runs(recipe: Recipe) -> list[Path]:
    """Return the folders that the command names: its `output_dir`, and the one whose recipe.yaml it was given."""
    output_dir = recipe.pretrain.trainer_settings.output_dir
    named = [Path(output_dir).expanduser()] if output_dir else []
    if recipe.file and Path(recipe.file).name == "recipe.yaml":
        named.append(Path(recipe.file).parent)
    return [folder for folder in named if (folder / IDENTITY).is_file()]


def result_of(folder: Path) -> dict[str, Any] | None:
    """Return a finished run's result. An extension that was killed as it began has moved it into a checkpoint."""
    places = [folder, *folders.checkpoints(folder)[-1:]]
    return next(filter(None, (read_stored(place / RESULT) for place in places)), None)


def settle_extension(recipe: Recipe, identity: dict[str, Any]) -> Path | None:
    """Set `extended_at` in the recipe and the identity, if the command names a run that differs only in length.

    Return that run's folder if the extension is yet to begin.
    """
    if KEY in recipe.origins:  # the user has set it, or has unset it to start afresh
        return None
    max_steps = recipe.pretrain.trainer_settings.max_steps
    for folder in earlier_runs(recipe):
        stored, result = (read_stored(folder / IDENTITY) or {})["identity"], result_of(folder)
        changed = set(folders.differences(stored, identity)) - {KEY}
        if result and changed == {"pretrain.max_steps"} and max_steps > result["steps"]:
            recipe.pretrain.extended_at = identity[KEY] = [*stored.get(KEY, []), result["steps"]]
            return folder
        if not changed and (result or folders.needed_to_resume(folder)):  # this very run, which may be an extension
            if KEY in stored:
                recipe.pretrain.extended_at = identity[KEY] = stored[KEY]
            return None
    return None


def check_extension(source: Path, checkpoint: Path, recipe: Recipe, code: str, engine: str) -> None:
    """Refuse an extension that would fail later, while the finished run is still as it was."""
    settings = recipe.pretrain.trainer_settings
    if not is_same_code((read_stored(source / IDENTITY) or {}).get("code", code), code):
        reason = "other code made it"
    elif not folders.is_whole(checkpoint):
        reason = f"it has no {checkpoint.name} with the optimizer's state"
    elif (its_engine := read_json(checkpoint / folders.SEAL)["engine"]) != engine:
        reason = f"it was trained under {its_engine}, and not under {engine}"
    elif recipe.pretrain.trainer.get("lr_scheduler_type") in ("reduce_lr_on_plateau", "greedy"):
        reason = "its lr_scheduler_type does not go by the step"
    elif settings.resume_from_checkpoint:
        raise InputError("resume_from_checkpoint: a run is extended from its last checkpoint. Leave this flag out.")
    elif settings.push_to_hub and "pretrain.hub_model_id" not in recipe.origins:
        raise InputError("hub_model_id: the longer run is another model, so give it a name of its own.")
    else:
        return
    raise InputError(
        f"{source} cannot be extended, as {reason}. "
        "To start a new run from its weights, pass --model_name_or_path with a new --output_dir."
    )


def begin_extension(
    source: Path, folder: Path, recipe: Recipe, identity: dict[str, Any], code: str, engine: str
) -> None:
    """Make `folder` an unfinished run with this identity, whose newest checkpoint is the last one of `source`."""
    is_in_place, checkpoint = folder.resolve() == source.resolve(), source / f"checkpoint-{identity[KEY][-1]}"
    if not is_in_place and ((folder / RESULT).is_file() or folders.needed_to_resume(folder)):
        return  # it has begun already
    check_extension(source, checkpoint, recipe, code, engine)
    record = read_stored(source / IDENTITY) or {}
    if is_in_place:
        # Fits, studies and finetuning find such runs by their names, and would take the longer one for the shorter.
        is_named_by_hash = source.resolve().name.endswith(digest(record["identity"])[:12])
        if is_named_by_hash or (source.resolve().parent / "plan.json").is_file():
            raise InputError(f"{source} must stay as it is. Extend it by its recipe.yaml, with a new --output_dir.")
        for name in ("README.md", RESULT):  # the card may have been edited
            if (folder / name).is_file():
                (folder / name).replace(checkpoint / name)
    write_json(folder / IDENTITY, record | {"identity": identity})
    if not is_in_place:
        folders.discard_broken(folder)
        # The mark of a complete checkpoint goes last, as it does when one is saved.
        shutil.copytree(checkpoint, folder / checkpoint.name, ignore=shutil.ignore_patterns(folders.SEAL, RESULT))
        shutil.copy(checkpoint / folders.SEAL, folder / checkpoint.name)
