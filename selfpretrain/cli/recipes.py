"""Commands about recipes."""

import shutil
from pathlib import Path

from selfpretrain.cli.parser import Parser
from selfpretrain.config.layers import RECIPES, SHIPPED
from selfpretrain.errors import InputError

# With its default launcher for several nodes, `accelerate launch --use_deepspeed` appends the environment to this file.
ENVIRONMENT_FILE = ".deepspeed_env"
IGNORED = f"""# Runs hold your text, and a launcher may write your environment, secrets included, to the last of these.
/runs/
__pycache__/
{ENVIRONMENT_FILE}
"""


def show(argv: list[str]) -> None:
    """selfpretrain show [RECIPE] [--key value ...]

    Print the merged recipe as YAML. A flag that names no stage, such as --learning_rate, goes to pretraining.
    """
    from selfpretrain.training.example_flags import recipe_from_command

    recipe = recipe_from_command(argv, "pretrain_mlm")
    recipe.suit(recipe.data.kind)
    print(recipe.to_yaml(), end="")


def guard_secrets(folder: Path) -> None:
    """Keep the launcher's file from other accounts, and out of git."""
    if not (folder / ENVIRONMENT_FILE).exists():
        (folder / ENVIRONMENT_FILE).touch(0o600)
    ignored = folder / ".gitignore"
    if not ignored.exists():
        ignored.write_text(IGNORED, encoding="utf-8")
    elif ENVIRONMENT_FILE.encode() not in ignored.read_bytes():
        print(f"{ignored} is yours, and was left as it is. Add /runs/ and {ENVIRONMENT_FILE} to it.")


def copy(argv: list[str]) -> None:
    parser = Parser("copy", "Copy the scripts and recipes. Commands run there prefer its recipes/ to the shipped ones.")
    parser.add_argument("folder", metavar="DIR", type=Path)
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
    """selfpretrain prepare [RECIPE] [--key value ...]

    Download and build all that the recipe's runs read: data, vocabulary, corpus and starting checkpoint. Nodes that
    share $HF_HOME can then train with HF_HUB_OFFLINE=1, and no process waits while another tokenises.
    """
    from selfpretrain.cli.prepare import prepare_recipe
    from selfpretrain.training.example_flags import recipe_from_command

    prepare_recipe(recipe_from_command(argv, "pretrain_mlm"))
