"""The --help of the scripts."""

import ast
import textwrap
from pathlib import Path

from selfpretrain.config.keys import own_keys
from selfpretrain.config.script_code import syntax_tree
from selfpretrain.config.scripts import stage_of

CLOSING = """Any TrainingArguments field is a flag too, such as --learning_rate or --output_dir. --pretrain.KEY and
--finetune.KEY name a stage. `selfpretrain show RECIPE` prints the values; docs/recipes.md explains them."""


def script_usage(script: str, file: Path) -> str:
    """Reads the script's docstring and its own keys without running its imports, which take seconds."""
    tree = syntax_tree(file)
    body = [line for node in tree.body if isinstance(node, ast.ClassDef) and node.name == "Keys" for line in node.body]
    groups = {
        "own": [
            f"{ast.unparse(key.target)}={ast.unparse(key.value)}"
            for key in body
            if isinstance(key, ast.AnnAssign) and key.value
        ],
        "parts": ["model", "task", "arm"],
        **{name: list(own_keys(name)) for name in ("data", stage_of(script), "encoder")},
    }
    flags = [
        textwrap.fill(
            " ".join(f"--{key}" for key in keys), initial_indent=f"{name:10}", subsequent_indent=" " * 10, width=100
        )
        for name, keys in groups.items()
        if keys
    ]
    usage = f"usage: {file.name} [RECIPE] [--key value ...]"
    return "\n\n".join([usage, ast.get_docstring(tree) or "", "\n".join(flags), CLOSING])
