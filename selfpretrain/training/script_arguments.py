"""Fill a script's argument dataclasses from its recipe and its flags.

A field with no default is a recipe key, and gets its value from the merged recipe. A field with a default is a flag
of the script's own, which a recipe stores under `pretrain.extra` or `finetune.extra`.
"""

import argparse
import dataclasses
import textwrap
import typing
from dataclasses import dataclass
from typing import Any

from transformers import HfArgumentParser, TrainingArguments
from transformers.hf_argparser import HfArg
from transformers.integrations.deepspeed import unset_hf_deepspeed_config

from selfpretrain.config.keys import own_keys, type_of_flag, typed
from selfpretrain.config.layers import RECIPES, Setting
from selfpretrain.config.merge import Recipe
from selfpretrain.config.schema import PARTS
from selfpretrain.config.scripts import stage_of
from selfpretrain.errors import InputError, suggestion
from selfpretrain.training.example_flags import RENAMED
from selfpretrain.training.runs.arguments import argument_values, best_checkpoint_values, refusal_explained, split_batch
from selfpretrain.training.runs.run import Run


@dataclass(kw_only=True)
class CommonModelArguments:
    """The model's flags that every script has."""

    model_name_or_path: str | None = HfArg(help="The checkpoint to start from. Unset, the recipe's arm decides.")
    config_name: str | None = HfArg(help="For random weights: a model, or a model type, whose config to use.")
    config_overrides: str | None = HfArg(help="Changes to that config, as in hidden_size=256,num_hidden_layers=4.")
    tokenizer_name: str | None = HfArg(help="A tokenizer to use in place of the checkpoint's, or of a trained one.")
    fast_layers: bool = HfArg(help="Use a faster forward pass for BERT-like layers. The result is the same.")


@dataclass(kw_only=True)
class CommonDataArguments:
    """The data's flags that every script has."""

    dataset_name: str | None = HfArg(help="A data set on the Hub.")
    dataset_config_name: str | None = HfArg(help="The configuration of that data set.")
    train_file: list[str] | None = HfArg(help="The training files: CSV, JSON, Parquet, CoNLL, text and more.")
    validation_file: list[str] | None = HfArg(help="The validation files. Unset, training rows are held out.")
    test_file: list[str] | None = HfArg(help="The files to predict, and to score if they have labels.")
    max_seq_length: int = HfArg(help="The most tokens in a sequence.")
    pad_to_max_length: bool | None = HfArg(help="Pad each batch to max_seq_length, and not to its longest row.")
    preprocessing_num_workers: int | None = HfArg(help="The number of workers that tokenize.")

    @property
    def padding(self) -> str:
        """The `padding` argument of transformers' collators."""
        return "max_length" if self.pad_to_max_length else "longest"


def script_fields(parser: HfArgumentParser) -> list[tuple[dataclasses.Field[Any], Any]]:
    """Return the fields of a script's dataclasses, other than TrainingArguments, each with its annotation."""
    fields = []
    for arguments in parser.dataclass_types:
        if not issubclass(arguments, TrainingArguments):
            annotations = typing.get_type_hints(arguments, include_extras=True)
            fields += [(field, annotations[field.name]) for field in dataclasses.fields(arguments)]
    return fields


def extra_flag_types(parser: HfArgumentParser) -> dict[str, Any]:
    """Return the type of each flag that a script adds to the recipe's keys."""
    types = {}
    for field, annotation in script_fields(parser):
        has_default = (field.default, field.default_factory) != (dataclasses.MISSING, dataclasses.MISSING)
        is_recipe_key = type_of_flag(RENAMED.get(field.name, field.name), check_trainer=True) is not None
        if is_recipe_key and has_default:
            raise InputError(
                f"{field.name} is a key of the recipe, so a default in the script would be ignored. "
                "Set it in a recipe, or choose another name."
            )
        if not is_recipe_key and not has_default:
            raise InputError(f"{field.name} is not a key of the recipe, so its field in the script needs a default.")
        if has_default:
            types[field.name] = annotation
    return types


def extra_flag_values(recipe: Recipe, script: str, types: dict[str, Any]) -> dict[str, Any]:
    """Return the script's own flags that are set, converted to their types."""
    stage, values = stage_of(script), {}
    for name, text in (recipe.stage(stage).extra or {}).items():
        origin = recipe.origins.get(f"{stage}.extra.{name}", str(recipe.file)).replace("--extra.", "--")
        if name not in types:
            raise InputError(f"{origin}: this run_{script}.py has no argument {name}.{suggestion(name, types)}")
        values[name] = typed(name, Setting(text, origin), types[name])
    return values


def recipe_value(run: Run, key: str) -> Any:
    """Return a key's value from the first section that has it, starting with the running stage."""
    for section in (run.stage, "data", "encoder", "pretrain", "finetune", "fit"):
        if key in own_keys(section):
            return getattr(getattr(run.recipe, section), key)
    raise InputError(f"{key} is taken by the recipe or by TrainingArguments. Choose another name for the field.")


def parse_recipe(parser: HfArgumentParser, run: Run) -> tuple[Any, ...]:
    """Return one instance of each of the parser's dataclasses, filled from the run's recipe and flags.

    The values are the settled ones: `model_name_or_path` is the checkpoint that the recipe leads to, `output_dir` is
    the run's folder, and `do_train`, `do_eval` and `do_predict` say what the run does.
    """
    extra_types = extra_flag_types(parser)
    values = extra_flag_values(run.recipe, run.script, extra_types)
    for field, _ in script_fields(parser):
        if field.name not in extra_types:
            values[field.name] = recipe_value(run, RENAMED.get(field.name, field.name))
    values["model_name_or_path"] = run.start

    rows, passes = split_batch(run.settings, run.args.world_size, most_rows=run.settings.batch_size)
    values |= argument_values(run.settings, run.folder)
    values |= {"per_device_train_batch_size": rows, "gradient_accumulation_steps": passes}
    values |= {"do_train": run.trains, "do_eval": run.does("eval"), "do_predict": run.does("predict")}
    if run.stage == "finetune":
        values |= best_checkpoint_values(run)
    else:
        values["ddp_find_unused_parameters"] = False  # pretraining uses every weight, and the search takes time
    with refusal_explained():
        arguments = parser.parse_dict(values)
    unset_hf_deepspeed_config()  # a launcher's settings switch ZeRO-3 on, and the model must be built whole
    return tuple(arguments)


def parts_help() -> str:
    """Return a paragraph for each of --model, --task and --arm, with the names that it takes."""
    paragraphs = []
    for part in PARTS:
        names = ", ".join(sorted(file.stem for file in (RECIPES / f"{part}s").glob("*.yaml")))
        paragraphs.append(textwrap.fill(names, 100, initial_indent=f"  --{part:8}", subsequent_indent=" " * 12))
    return "\n".join(paragraphs)


def script_help(parser: HfArgumentParser, script: str) -> str:
    """Return the parser's help, followed by the recipe keys that the script's dataclasses do not declare."""
    declared = {field.name for field, _ in script_fields(parser)}
    groups = {name: list(own_keys(name)) for name in ("data", stage_of(script), "encoder")}
    lines = ["Every other key of the recipe is a flag too:"]
    for group, keys in groups.items():
        flags = " ".join(f"--{key}" for key in keys if key not in declared)
        lines.append(textwrap.fill(flags, 100, initial_indent=f"  {group:10}", subsequent_indent=" " * 12))
    lines.append("\nDefaults come from the recipe, and `selfpretrain show RECIPE` prints them. See docs/recipes.md.")
    parser.usage, parser.epilog = f"run_{script}.py [RECIPE] [--key value ...]", "\n".join(lines)
    parser.description = f"{parser.description}\nThe parts of a recipe are flags:\n{parts_help()}"
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    return str(parser.format_help())
