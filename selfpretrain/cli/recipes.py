"""The commands about recipes: `show`, `copy` and `prepare`."""

import shutil
from pathlib import Path

from selfpretrain.cli.parser import Parser
from selfpretrain.config.layers import RECIPES, SHIPPED
from selfpretrain.errors import InputError

# With its default launcher for several nodes, `accelerate launch --use_deepspeed` appends the environment to this file.
ENVIRONMENT_FILE = ".deepspeed_env"
GITIGNORE = f"""\
# Runs hold your text, and a launcher may write your environment, secrets included, to the last of these.
/runs/
__pycache__/
{ENVIRONMENT_FILE}
"""
RECIPE_ARGUMENTS = "[RECIPE] [--key value ...]"
RECIPE_KEYS = (
    "--model, --task and --arm choose the recipe's parts. Any recipe key is a flag too. One that names no stage, "
    "such as --learning_rate, goes to pretraining. See docs/recipes.md."
)


def show(argv: list[str]) -> None:
    about = "Print a recipe as YAML, with its parts, the defaults and your flags merged in."
    Parser("show", RECIPE_ARGUMENTS, about, epilog=RECIPE_KEYS).show_help_if_asked(argv)
    from selfpretrain.training.example_flags import recipe_from_command

    recipe = recipe_from_command(argv, "pretrain_mlm")  # so that a key which names no stage goes to pretraining
    recipe.suit(recipe.data.kind)  # applies the settings for this kind of task
    print(recipe.to_yaml(), end="")


def guard_secrets(folder: Path) -> None:
    """Keep the file in which DeepSpeed's launcher stores the environment private, and out of git."""
    if not (folder / ENVIRONMENT_FILE).exists():
        (folder / ENVIRONMENT_FILE).touch(0o600)
    gitignore = folder / ".gitignore"
    if not gitignore.exists():
        gitignore.write_text(GITIGNORE, encoding="utf-8")
    elif ENVIRONMENT_FILE.encode() not in gitignore.read_bytes():
        print(f"{gitignore} is yours, and was left as it is. Add /runs/ and {ENVIRONMENT_FILE} to it.")


def copy(argv: list[str]) -> None:
    about = "Copy the training scripts and recipes into a folder, to edit them."
    epilog = "A command that runs in that folder uses its recipes/, and with `--scripts .` its scripts."
    parser = Parser("copy", "DIR", about, epilog=epilog)
    parser.add_argument("folder", metavar="DIR", type=Path, help="the folder to copy into")
    folder = parser.parse_args(argv).folder
    files = [*SHIPPED.glob("run_*.py"), *(path for path in RECIPES.rglob("*") if path.is_file())]
    targets = {file: folder / file.relative_to(SHIPPED) for file in files}
    try:
        for file, target in targets.items():
            if target.exists() and target.read_bytes() != file.read_bytes():
                raise InputError(f"{target} exists and differs, so nothing was copied.")
        for file, target in targets.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            if not target.exists():
                shutil.copyfile(file, target)
        guard_secrets(folder)
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}.") from None
    print(f"Copied {len(files)} files to {folder}")


def prepare(argv: list[str]) -> None:
    about = (
        "Download and build all that the recipe's runs read: data, vocabulary, corpus and starting checkpoint. Nodes "
        "that share $HF_HOME can then train with HF_HUB_OFFLINE=1, and no process waits while another tokenizes."
    )
    Parser("prepare", RECIPE_ARGUMENTS, about, epilog=RECIPE_KEYS).show_help_if_asked(argv)
    from selfpretrain.cli.prepare import prepare_recipe
    from selfpretrain.training.example_flags import recipe_from_command

    prepare_recipe(recipe_from_command(argv, "pretrain_mlm"))
