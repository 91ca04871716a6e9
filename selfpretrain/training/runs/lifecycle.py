"""`open_run`: what every script does around its own work. It checks, claims a folder, resumes or skips, and uploads."""

import contextlib
import dataclasses
import logging
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import datasets
import transformers
from accelerate.utils import gather_object
from transformers import HfArgumentParser
from transformers.integrations.deepspeed import unset_hf_deepspeed_config

from selfpretrain.config.schema import Stage
from selfpretrain.config.script_code import RELEASED, attributes_read, script_digest
from selfpretrain.config.scripts import stage_of
from selfpretrain.errors import InputError, RunError
from selfpretrain.models.checkpoint_origin import outside_weights
from selfpretrain.models.devices import use_threads
from selfpretrain.records import FORMAT, IDENTITY, RESULT, read_stored
from selfpretrain.storage import write_atomically, write_json
from selfpretrain.training.example_flags import recipe_from_command
from selfpretrain.training.hub.repository import Repository, Uploads
from selfpretrain.training.runs import folder as folders
from selfpretrain.training.runs.arguments import check_trackers, device_of, split_batch, training_arguments
from selfpretrain.training.runs.extension import begin_extension
from selfpretrain.training.runs.hardware import check_kernels, tune_allocator, unseen_gpu
from selfpretrain.training.runs.launch import check_engine, check_launch, check_same_run, engine_name
from selfpretrain.training.runs.run import Run, plan_run
from selfpretrain.training.runs.stopping import failures_explained
from selfpretrain.training.script_arguments import extra_flag_types, extra_flag_values, script_help

log = logging.getLogger(__name__)

# Keys that the package leaves to the scripts. One that a script never mentions has no effect there.
READ_BY_SCRIPTS = set(
    """discriminator_weight generator_hidden_size generator_layers generator_name_or_path gist_weight overlap_weight
    cloze_weight
    label_smoothing_factor n_best_size max_answer_length null_score_diff_threshold version_2_with_negative mixing
    windows doc_stride learning_rates epoch_counts""".split()
)


def on_main_process(run: Run, action: Callable[[], None]) -> None:
    """Run `action` on the main process. The others wait for it, and raise its error if it fails."""
    failure = None
    if run.args.process_index == 0:
        try:
            action()
        except (InputError, RunError) as error:
            failure = error
    if failure := gather_object([failure])[0]:
        raise failure


def claim_folder(run: Run, held: contextlib.ExitStack) -> None:
    """Lock the folder until `held` closes, write the run's records, and fetch any newer checkpoint from the Hub."""
    is_extended_in_place = run.extends is not None and run.extends.resolve() == run.folder.resolve()
    if not is_extended_in_place:
        folders.check_owner(run.folder, run.identity, run.code)
    held.enter_context(folders.locked(run.folder))
    if run.extends:
        begin_extension(run.extends, run.folder, run.recipe, run.identity, run.code, run.engine)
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
    if run.settings.trainer_settings.push_to_hub:
        repository = Repository(run.settings.trainer_settings, run.folder)
        repository.claim()
        if not finished:
            repository.restore()
            folders.discard_broken(run.folder)
        run.uploads = Uploads(repository)
        held.callback(run.uploads.wait)


def push_model(run: Run) -> None:
    if run.uploads:  # only the main process has them
        run.uploads.wait()
        try:
            run.uploads.repository.push_model()
        except (InputError, RunError) as error:
            raise RunError(f"{error} The model is safe; upload it later with: selfpretrain push {run.folder}") from None


def check_resume_flag(run: Run) -> None:
    """Refuse a `--resume_from_checkpoint` that names anything but where the run would resume anyway."""
    named = run.settings.trainer_settings.resume_from_checkpoint
    if named and named.lower() != "true" and Path(named).resolve() != Path(run.last_checkpoint or run.folder).resolve():
        raise InputError(
            f"resume_from_checkpoint: a run resumes by itself, from the newest whole checkpoint in {run.folder}. "
            f"To start a new run from the weights in {named}, pass --model_name_or_path."
        )


def check_before_reading(stage: Stage) -> None:
    """Refuse bad settings before any data is read."""
    check_engine(stage)
    check_trackers(stage)
    if device_of(stage) != "cpu":
        check_kernels()
    if stage.link:
        folders.check_links(Path(stage.link).expanduser())
    processes = int(os.environ.get("WORLD_SIZE") or 1)
    split_batch(stage, processes, most_rows=1)  # called only for its refusals, as is `training_arguments`
    if processes == 1:  # building the arguments would join several processes up, and that has to wait
        training_arguments(stage, Path())


def prepare_run(script: str, parser: HfArgumentParser, argv: list[str]) -> Run:
    """Check the recipe, read the data and join the processes up."""
    if not sys.stderr.isatty():
        datasets.disable_progress_bars()
    transformers.logging.disable_progress_bar()
    extra_types = extra_flag_types(parser)
    recipe = recipe_from_command(argv, script, extra_types)
    extra_flag_values(recipe, script, extra_types)  # a bad value is refused before any data is read
    check_before_reading(recipe.stage(stage_of(script)))
    unset_hf_deepspeed_config()  # an earlier run in this process may have left ZeRO-3 on

    # The data is read before the processes join up, so that a slow read cannot time them out.
    run = plan_run(script, recipe)
    run.args = training_arguments(run.settings, run.folder)
    unset_hf_deepspeed_config()  # a launcher's settings may have switched it on, as those arguments were built
    check_launch(run.settings, run.args.world_size)
    split_batch(run.settings, run.args.world_size, most_rows=1)  # refuses a batch that the processes cannot share
    if run.args.activation_checkpointing:
        run.settings.fast_layers = False  # only transformers' own layers can be checkpointed
    run.engine = engine_name(run.settings, run.args.world_size)
    return run


def start_or_resume(run: Run, script_file: Path) -> None:
    """Find the checkpoint to resume from, warn of settings that will have no effect, and set the process up."""
    run.last_checkpoint = folders.resume_point(run.folder, run.engine)
    check_resume_flag(run)
    log.info("%s %s", "Resuming from" if run.last_checkpoint else "Starting", run.last_checkpoint or run.folder)
    for key in sorted(READ_BY_SCRIPTS - attributes_read(script_file)):
        run.warn_unread(key)
    if not run.recipe.follows_checkpoint:
        run.warn_unread("hurry", " with a --model, or with a run's own recipe")
    if run.settings.requested_device != "cpu" and (warning := unseen_gpu()):
        run.warn(warning, "unseen_gpu")
    use_threads(run.settings.threads)
    if run.stage == "pretrain" and run.settings.preprocessing_num_workers:
        os.environ["RAYON_NUM_THREADS"] = str(run.settings.preprocessing_num_workers)  # the threads of `tokenizers`
    if run.settings.tune_allocator and run.args.device.type == "cpu":
        tune_allocator()


@contextlib.contextmanager
def open_run(script: str, file: str, parser: HfArgumentParser, argv: list[str] | None = None) -> Iterator[Run]:
    """Merge the recipe and the flags, read the data, and lock the run's folder. On leaving, upload and link the run.

    `script` is the script's name, such as `finetune`, and `file` is its `__file__`. A digest of that file is stored,
    so that an edited script cannot take another's run for its own.
    """
    argv = sys.argv[1:] if argv is None else argv
    if not argv or {"-h", "--help"} & set(argv):
        print(script_help(parser, script))
        if argv:
            sys.exit(0)
    code = script_digest(Path(file))
    run = prepare_run(script, parser, argv)
    run.code = code
    with failures_explained(run.folder, lambda: run.args.per_device_train_batch_size), contextlib.ExitStack() as held:
        on_main_process(run, lambda: claim_folder(run, held))
        check_same_run(run.identity, run.folder, run.args.distributed_state)
        run.finished = (run.folder / RESULT).is_file()
        if run.finished:
            log.info("%s is finished already.", run.folder)
        else:
            start_or_resume(run, Path(file))
        yield run
        push_model(run)
        if run.settings.link and run.args.process_index == 0:
            folders.point_at(run.folder, Path(run.settings.link).expanduser())
