"""Split a command line into names, such as files and recipes, and flags. A flag takes the words that its type allows.

argparse cannot do this: the flags are dotted recipe keys, `null` unsets any of them, and they may come before a name.
"""

from typing import Any

from selfpretrain.config.keys import type_of_flag
from selfpretrain.config.values import BOOLEANS, is_list, is_switch
from selfpretrain.errors import InputError

# The short names that `fit`, `check` and `predict` have for some recipe keys.
SHORT = {
    "text": "text_column_names",
    "label": "label_column_name",
    "group": "group_column_name",
    "features": "feature_column_names",
    "time": "time_column_name",
    "weight": "weight_column_name",
    "unlabeled": "unlabeled_file",
}


def is_value(word: str, annotation: Any, so_far: list[str], is_axis: bool) -> bool:
    """Return whether `word` is one more value of a flag, and not a name. A flag of unknown type counts as a list."""
    if is_switch(annotation):
        return (is_axis or not so_far) and word.lower() in (*BOOLEANS, "null")
    if not so_far:
        return True
    return (is_axis or annotation is None or is_list(annotation)) and not word.endswith(".yaml")


def split_words(
    argv: list[str], own: dict[str, Any] | None = None, check_trainer: bool = True, axes: bool = False
) -> tuple[list[str], dict[str, Any]]:
    """Return the names and the flags. A flag with no value is true, and one with several is a list.

    `own` has the types of the flags that are not recipe keys. With `axes`, any recipe key after the first name may
    list several values for a study to try. `check_trainer=False` spares importing transformers for its types.
    """
    own = own or {}
    names: list[str] = []
    words: dict[str, list[str]] = {}
    key: str | None = None
    for word in argv:
        if word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            key = name.replace("-", "_")
            earlier = words.get(key, []) if key == "rename" else []  # only --rename adds up when it is repeated
            words[key] = [*earlier, value] if equals else earlier
            key = None if equals else key
            continue
        if key is not None:
            annotation = own.get(key) or type_of_flag(SHORT.get(key, key), check_trainer)
            if is_value(word, annotation, words[key], is_axis=axes and bool(names) and key not in own):
                words[key].append(word)
                continue
        names.append(word)
        key = None
    words.pop("local_rank", None)  # added by the deepspeed launcher, which also sets LOCAL_RANK
    return names, {key: value_of(given) for key, given in words.items()}


def value_of(words: list[str]) -> Any:
    if len(words) == 1:
        return None if words[0] == "null" else words[0]
    return words or True


def pop_name(flags: dict[str, Any], key: str) -> str | None:
    """Take out one of a command's own flags, whose value is a path or a model."""
    if (value := flags.pop(key, None)) is not None and not isinstance(value, str):
        raise InputError(f"--{key} takes one name.")
    return value


def pop_switch(flags: dict[str, Any], key: str) -> bool:
    """Take out one of a command's own flags, whose value is true or false."""
    return BOOLEANS.get(str(flags.pop(key, False)).lower(), False)
