"""Read a script's source without running it, to tell whether it was edited and which settings it reads."""

import ast
from pathlib import Path
from typing import Any

from selfpretrain.errors import InputError

# The digests of every script that was ever shipped. They all count as the same code. Never remove one.
RELEASED = set(Path(__file__).with_name("released_scripts.txt").read_text(encoding="utf-8").split())


def syntax_tree(file: Path) -> ast.Module:
    try:
        return ast.parse(file.read_bytes())
    except SyntaxError as error:
        raise InputError(f"{file}, line {error.lineno}: {error.msg}.") from None


def outline(node: Any) -> Any:
    """Return a syntax tree as lists, without docstrings and without the empty fields that differ between Pythons."""
    if isinstance(node, list):
        code = [item for item in node if not (isinstance(item, ast.Expr) and isinstance(item.value, ast.Constant))]
        return list(map(outline, code))
    if not isinstance(node, ast.AST):
        return ascii(node)
    fields = {name: outline(value) for name, value in ast.iter_fields(node) if value is not None and value != []}
    return [type(node).__name__, fields]


def script_digest(file: Path) -> str:
    """Return a digest of the script's code. Comments, docstrings and formatting do not change it."""
    from selfpretrain.storage import digest  # not at the top, as `selfpretrain --help` imports this module

    return digest(outline(syntax_tree(file)))[:16]


def edited_digest(file: Path) -> str | None:
    """Return the digest of an edited script, or None for one that is as it was shipped."""
    found = script_digest(file)
    return None if found in RELEASED else found


def is_same_code(one: str, other: str) -> bool:
    return one == other or {one, other} <= RELEASED


def attributes_read(file: Path) -> set[str]:
    """Return every name that follows a dot in the script, such as `doc_stride` in `data_args.doc_stride`."""
    return {node.attr for node in ast.walk(syntax_tree(file)) if isinstance(node, ast.Attribute)}
