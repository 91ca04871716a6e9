"""Find and read the layers of a recipe: YAML files and flags. Every value remembers where it was written."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from selfpretrain.errors import InputError, suggestion

ROOT = Path(__file__).resolve().parents[2]
# A checkout has the scripts and recipes beside the package; a wheel installs them in a folder beside it.
SHIPPED = ROOT / "selfpretrain_shipped" if (ROOT / "selfpretrain_shipped").is_dir() else ROOT
RECIPES = SHIPPED / "recipes"
DEEPEST, MOST_VALUES = 20, 200_000  # the limits on the nesting and the size of a YAML file


@dataclass
class Setting:
    """A value as it was written, with the flag or the file and line that it came from."""

    value: Any
    origin: str


Layer = dict[str, Setting]  # by dotted key


def as_text(node: yaml.Node, path: Path) -> Any:
    """Return a node's value with its scalars as text. YAML's own guesses at types misread `5e-4`, `no` and `01`."""
    if isinstance(node, yaml.MappingNode):
        return {key: as_text(value, path) for key, _, value in entries(node, path)}
    if isinstance(node, yaml.SequenceNode):
        return [as_text(item, path) for item in node.value]
    return None if node.tag.endswith(":null") else node.value


def entries(node: yaml.Node, path: Path) -> list[tuple[str, str, yaml.Node]]:
    """Return the key, the origin and the value of each entry of a mapping, and refuse a key that comes twice."""
    if not isinstance(node, yaml.MappingNode):
        raise InputError(f"{path}, line {node.start_mark.line + 1}: expected `key: value` lines.")
    found: dict[str, tuple[str, str, yaml.Node]] = {}
    for key_node, value in node.value:
        key, origin = str(key_node.value), f"{path}, line {key_node.start_mark.line + 1}"
        if key in found:
            raise InputError(f"{origin}: {key} is given twice.")
        found[key] = (key, origin, value)
    return list(found.values())


def check_size(root: yaml.Node, path: Path) -> None:
    """Refuse a file that is too large once its aliases are expanded. A few lines can stand for endless values."""
    waiting, count = [(root, 0)], 0
    while waiting:
        (node, depth), count = waiting.pop(), count + 1
        if depth > DEEPEST or count > MOST_VALUES:
            raise InputError(f"{path}, line {node.start_mark.line + 1}: nested too deeply, or too large, for a recipe.")
        if isinstance(node, yaml.MappingNode):
            waiting += [(part, depth + 1) for pair in node.value for part in pair]
        elif isinstance(node, yaml.SequenceNode):
            waiting += [(item, depth + 1) for item in node.value]


def compose(path: Path) -> yaml.Node | None:
    """Parse a YAML file into nodes, which keep their line numbers. An empty file gives None."""
    return compose_content(path.read_bytes(), path)


@functools.lru_cache(256)  # a study merges the same few files thousands of times
def compose_content(content: bytes, path: Path) -> yaml.Node | None:
    try:
        if root := yaml.compose(content, yaml.SafeLoader):
            check_size(root, path)
        return root
    except RecursionError:
        raise InputError(f"{path}: nested too deeply for a recipe.") from None
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{path}, line {mark.line + 1}" if mark else path
        raise InputError(f"{where}: not valid YAML ({getattr(error, 'problem', 'not text')}).") from None


def read_layer(path: Path) -> Layer:
    """Return the settings of one recipe file, by `section.key`."""
    layer: Layer = {}
    for name, origin, node in entries(root, path) if (root := compose(path)) else []:
        if isinstance(node, yaml.MappingNode):
            for key, key_origin, value in entries(node, path):
                if key == "extra":  # a script's own keys, which merge one by one as the others do
                    for extra_key, extra_origin, item in entries(value, path):
                        layer[f"{name}.extra.{extra_key}"] = Setting(as_text(item, path), extra_origin)
                else:
                    layer[f"{name}.{key}"] = Setting(as_text(value, path), key_origin)
        else:
            layer[name] = Setting(as_text(node, path), origin)
    return layer


def recipe_folders(near: Path | None) -> list[Path]:
    """Return where a name is looked up: beside the recipe `near`, one folder up, in ./recipes, and as shipped."""
    return [*([near.parent, near.parent.parent] if near else []), Path("recipes"), RECIPES]


def default_layers(near: Path | None) -> list[Layer]:
    """Return two layers: the shipped defaults.yaml, and the user's copy of it, or else the shipped one again."""
    files = [folder / "defaults.yaml" for folder in recipe_folders(near) if folder.resolve().name == "recipes"]
    # A copy may lack newer keys.
    return [read_layer(RECIPES / "defaults.yaml"), read_layer(next(file for file in files if file.is_file()))]


def find_file(name: str, folder: str, near: Path | None = None) -> Path:
    """Return the file that `name` stands for: a path, or a file of `recipes/<folder>` without its extension."""
    roots = recipe_folders(near)
    if name.lower().endswith((".yaml", ".yml")):
        candidates = [Path(name).expanduser(), *([near.parent / name] if near else []), SHIPPED / name]
    else:
        candidates = [root / folder / f"{name}.yaml" for root in roots] + [RECIPES / f"{name}.yaml"]
    for candidate in candidates:
        if candidate.is_file():
            return candidate
    known = sorted({path.stem for root in roots for path in (root / folder).glob("*.yaml")})
    hint = suggestion(Path(name).stem, known) or f" Known: {', '.join(known)}."
    raise InputError(f"{name} is neither a YAML file nor a name in recipes/{folder}.{hint}")
