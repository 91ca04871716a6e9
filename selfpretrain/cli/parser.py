"""argparse, for the commands whose flags are their own and not a recipe's."""

import argparse
from typing import Any, NoReturn

from selfpretrain.errors import InputError


class HelpWasShown(Exception):
    """In place of argparse's exit, as `main` returns its status."""


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, about: str | None = None, **options: Any) -> None:
        super().__init__(f"selfpretrain {command}", description=about, allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")

    def exit(self, status: int = 0, message: str | None = None) -> NoReturn:
        raise HelpWasShown

    def with_keys(self, argv: list[str], own: dict[str, Any]) -> tuple[argparse.Namespace, dict[str, Any]]:
        """Return the arguments, and the flags that are recipe keys. `own` has the types of the flags that are not.

        argparse would give a list or a switch the name that follows it, so `split_words` deals out the words.
        """
        from selfpretrain.config.flags import split_words

        names, flags = split_words([word for word in argv if word != "-h"], own | {"help": bool}, check_trainer=False)
        mine = {key: flags.pop(key) for key in (*own, "help") if key in flags}
        words = [f"--{key}" if value is True else f"--{key}={value}" for key, value in mine.items() if value]
        return self.parse_args(["-h"] * ("-h" in argv) + names + words), flags
