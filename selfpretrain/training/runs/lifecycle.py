"""What every script does around its own work: check, claim a folder, resume or skip, and upload."""

import contextlib
import dataclasses
import inspect
import logging
import os
import sys
import typing
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import datasets
import transformers
from accelerate.utils import gather_object
from transformers.integrations.deepspeed import unset_hf_deepspeed_config

from selfpretrain.config.keys import type_of_flag, typed
from selfpretrain.config.layers import Setting
from selfpretrain.config.merge import Recipe, recipe_from_command
from selfpretrain.config.schema import Stage
from selfpretrain.config.script_code import RELEASED, attributes_read, script_digest
from selfpretrain.config.scripts import stage_of
from selfpretrain.config.usage import script_usage
from selfpretrain.errors import InputError, RunError, suggestion
from selfpretrain.models.checkpoint_origin import outside_weights
from selfpretrain.models.devices import use_threads
from selfpretrain.records import FORMAT, IDENTITY, RESULT, read_stored
from selfpretrain.storage import write_atomically, write_json
from selfpretrain.training.hub.repository import Repository, Uploads
from selfpretrain.training.runs import folder as folders
from selfpretrain.training.runs.arguments import check_trackers, device_of, split_batch, training_arguments
from selfpretrain.training.runs.hardware import check_kernels, tune_allocator, unseen_gpu
from selfpretrain.training.runs.launch import check_engine, check_launch, check_same_run, engine_name
from selfpretrain.training.runs.run import Extra, Run, Settings, plan_run
from selfpretrain.training.runs.stopping import explained

log = logging.getLogger(__name__)

# Keys that the package leaves to the scripts. One that a script never mentions has no effect there.
READ_BY_SCRIPTS = set(
    """discriminator_weight generator_hidden_size generator_layers generator_name_or_path gist_weight overlap_weight
    label_smoothing_factor n_best_size max_answer_length null_score_diff_threshold version_2_with_negative mixing
    windows doc_stride learning_rates""".split()
)


def on_main_process(run: Run, action: Callable[[], None]) -> None:
    """The others wait for it, and fail as it does."""
    failure = None
    if run.args.process_index == 0:
        try:
            action()
        except (InputError, RunError) as error:
            failure = error
    if failure := gather_object([failure])[0]:
        raise failure


def claim(run: Run, held: contextlib.ExitStack) -> None:
    """Lock the folder, and bring it to the state from which the run goes on."""
    folders.check_owner(run.folder, run.identity, run.code)
    held.enter_context(folders.locked(run.folder))
    folders.check_owner(run.folder, run.identity, run.code)  # another job may have finished there meanwhile
    finished = (run.folder / RESULT).is_file()
    has_no_digest = "code" not in (read_stored(run.folder / IDENTITY) or {})
    if has_no_digest and run.code not in RELEASED and (finished or folders.checkpoints(run.folder)):
        log.warning(
            "warning: this script is edited, and %s does not record which code made it. "
            "If it was other code, pass --variant NAME to start another run.",
            run.folder,
        )
    if not finished:
        folders.discard_broken(run.folder)
        record = {"format": FORMAT, "script": run.script, "identity": run.identity, "code": run.code}
        began_with = (read_stored(run.folder / IDENTITY) or {}).get("outside_weights")
        is_resumed = began_with is not None and folders.checkpoints(run.folder)
        record["outside_weights"] = began_with if is_resumed else outside_weights(run.start)
        write_json(run.folder / IDENTITY, record)
        write_atomically(run.folder / "recipe.yaml", run.recipe.to_yaml())
        write_json(run.folder / "data_report.json", [dataclasses.asdict(report) for report in run.data.reports])
    if run.settings.asked.push_to_hub:
        repository = Repository(run.settings.asked, run.folder)
        repository.claim()
        if not finished:
            repository.restore()
            folders.discard_broken(run.folder)
        run.uploads = Uploads(repository)
        held.callback(run.uploads.wait)


def push_model(run: Run) -> None:
    if run.uploads:
        run.uploads.wait()
        try:
            run.uploads.repository.push_model()
        except (InputError, RunError) as error:
            raise RunError(f"{error} The model is safe; upload it later with: selfpretrain push {run.folder}") from None


def check_resume_flag(run: Run) -> None:
    asked = run.settings.asked.resume_from_checkpoint
    if asked and asked.lower() != "true" and Path(asked).resolve() != Path(run.checkpoint or run.folder).resolve():
        raise InputError(
            f"resume_from_checkpoint: a run resumes by itself, from the newest whole checkpoint in {run.folder}. "
            f"To start a new run from the weights in {asked}, pass --model_name_or_path."
        )


def check_ahead(stage: Stage) -> None:
    """Fail before any data is read. Building TrainingArguments joins the processes up, so a launched job waits."""
    check_engine(stage)
    check_trackers(stage)
    if device_of(stage) != "cpu":
        check_kernels()
    if stage.link:
        folders.check_links(Path(stage.link).expanduser())
    processes = int(os.environ.get("WORLD_SIZE") or 1)
    split_batch(stage, processes, 1)
    if processes == 1:
        training_arguments(stage, Path(), engine=False)


def types_of_keys(keys: type | None) -> dict[str, Any]:
    types = typing.get_type_hints(keys, include_extras=True) if keys else {}
    if taken := [name for name in types if type_of_flag(name, check_trainer=True)]:
        raise InputError(f"Keys: {taken[0]} is a key of the recipe already. Choose another name.")
    return types


def values_of_keys(recipe: Recipe, script: str, types: dict[str, Any]) -> dict[str, Any]:
    stage, values = stage_of(script), {}
    for name, text in (recipe.stage(stage).extra or {}).items():
        origin = recipe.origins.get(f"{stage}.extra.{name}", str(recipe.file)).replace("--extra.", "--")
        if name not in types:
            raise InputError(
                f"{origin}: in the run_{script}.py that runs, Keys have no {name}.{suggestion(name, types)}"
            )
        values[name] = typed(name, Setting(text, origin), types[name])
    return values


def prepare_run(script: str, argv: list[str], keys: type | None) -> Run[Any]:
    """Check the recipe, read the data and join the processes up."""
    if not sys.stderr.isatty():
        datasets.disable_progress_bars()
    transformers.logging.disable_progress_bar()
    stage, types = stage_of(script), types_of_keys(keys)
    recipe = recipe_from_command(argv, stage, types)
    values = values_of_keys(recipe, script, types)
    check_ahead(recipe.stage(stage))
    unset_hf_deepspeed_config()  # an earlier run in this process may have left ZeRO-3 on
    # The data is read before the processes join up, so that a slow read cannot time them out.
    run = plan_run(script, recipe)
    run.extra = keys(**values) if keys else None
    run.args = training_arguments(run.settings, run.folder, engine=False)
    unset_hf_deepspeed_config()  # and so may a launcher's settings, in those arguments
    check_launch(run.settings, run.args.world_size)
    split_batch(run.settings, run.args.world_size, 1)
    if run.args.activation_checkpointing:
        run.settings.fast_layers = False  # only transformers' own layers can be checkpointed
    run.engine = engine_name(run.settings, run.args.world_size)
    return run


def begin(run: Run, keys_read: set[str]) -> None:
    run.checkpoint = folders.resume_point(run.folder, run.engine)
    check_resume_flag(run)
    log.info("%s %s", "Resuming from" if run.checkpoint else "Starting", run.checkpoint or run.folder)
    for key in sorted(READ_BY_SCRIPTS - keys_read):
        run.warn_unread(key)
    if not run.recipe.follows_checkpoint:
        run.warn_unread("hurry", " with a --model, or with a run's own recipe")
    if run.settings.asked_device != "cpu" and (unseen := unseen_gpu()):
        run.warn(unseen, "unseen_gpu")
    use_threads(run.settings.threads)
    if run.settings.tune_allocator and run.args.device.type == "cpu":
        tune_allocator()


@contextlib.contextmanager
def running(script: str, argv: list[str], file: Path, keys: type | None, keys_read: set[str]) -> Iterator[Run[Any]]:
    code = script_digest(file)
    run = prepare_run(script, argv, keys)
    run.code = code
    with explained(run.folder, lambda: run.args.per_device_train_batch_size), contextlib.ExitStack() as held:
        on_main_process(run, lambda: claim(run, held))
        check_same_run(run.identity, run.folder, run.args.distributed_state)
        run.finished = (run.folder / RESULT).is_file()
        if run.finished:
            log.info("%s is finished already.", run.folder)
        else:
            begin(run, keys_read)
        yield run
        push_model(run)
        if run.settings.link and run.args.process_index == 0:
            folders.point_at(run.folder, Path(run.settings.link).expanduser())


def open_run(
    script: str, argv: list[str] | None, settings: type[Settings], extra: type[Extra] | None = None
) -> contextlib.AbstractContextManager[Run[Settings, Extra]]:
    """Entering reads the recipe and the data, and locks the run's folder. Leaving uploads and links the run.

    `settings` is the class of the script's stage, and `extra` the dataclass of its own keys.
    """
    argv = sys.argv[1:] if argv is None else argv
    file = Path(inspect.stack(context=0)[1].filename)
    if not argv or {"-h", "--help"} & set(argv):
        print(script_usage(script, file))
        if argv:
            sys.exit(0)
    return running(script, argv, file, extra, attributes_read(file))
