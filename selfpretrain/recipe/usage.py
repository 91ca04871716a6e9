"""The --help of the scripts."""

import ast
import textwrap

from selfpretrain.recipe.keys import own_keys
from selfpretrain.recipe.layers import SHIPPED


def script_usage(script: str) -> str:
    """Reads the script's docstring without running its imports, which take seconds."""
    about = ast.get_docstring(ast.parse((SHIPPED / f"run_{script}.py").read_text(encoding="utf-8")))
    stage = "pretrain" if script.startswith("pretrain") else "finetune"
    groups = {"parts": ["model", "task", "arm"], **{name: list(own_keys(name)) for name in ("data", stage, "encoder")}}
    flags = [
        textwrap.fill(
            " ".join(f"--{key}" for key in keys), 100, initial_indent=f"{name:10}", subsequent_indent=" " * 10
        )
        for name, keys in groups.items()
    ]
    closing = (
        "Any TrainingArguments field is a flag too, such as --learning_rate or --output_dir. --pretrain.KEY and\n"
        "--finetune.KEY name a stage. `selfpretrain show RECIPE` prints the values; docs/recipes.md explains them."
    )
    return "\n\n".join([f"usage: run_{script}.py [RECIPE] [--key value ...]", str(about), "\n".join(flags), closing])
