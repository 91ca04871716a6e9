"""The argument parser that writes every command's --help.

Most commands take any recipe key as a flag, beside flags of their own. argparse cannot parse those keys, so
`Parser.list_flags` shows the useful ones in the help, and `split_words` reads them.
"""

import argparse
from typing import Any, NoReturn

from selfpretrain.errors import InputError


class HelpWasShown(Exception):
    """Raised where argparse would exit after printing the help, so that `main` can return its status."""


class Parser(argparse.ArgumentParser):
    """An ArgumentParser that raises InputError for a bad command line. `arguments` is the rest of the usage line."""

    def __init__(self, command: str, arguments: str = "", about: str | None = None, **options: Any) -> None:
        usage = f"%(prog)s {arguments}"
        super().__init__(f"selfpretrain {command}", usage, description=about, allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")

    def exit(self, status: int = 0, message: str | None = None) -> NoReturn:
        raise HelpWasShown

    def list_flags(self, title: str, explanations: dict[str, str]) -> None:
        """Add a group of flags to the help only. Each key is a flag as it is typed, such as `--text COL ...`."""
        group = self.add_argument_group(title)
        for typed, explanation in explanations.items():
            flag, _, value = typed.partition(" ")
            takes: dict[str, Any] = {"metavar": value} if value else {"action": "store_true"}
            group.add_argument(flag, help=explanation, default=argparse.SUPPRESS, **takes)

    def show_help_if_asked(self, argv: list[str]) -> None:
        """Print the help and end the command, if `argv` has -h or --help."""
        if {"-h", "--help"} & set(argv):
            self.print_help()
            self.exit()

    def parse_with_keys(self, argv: list[str]) -> tuple[argparse.Namespace, dict[str, Any]]:
        """Return the arguments that were declared with `add_argument`, and the other flags, which are recipe keys.

        argparse would give a list or a switch the file name that follows it, so `split_words` assigns the words first.
        """
        self.show_help_if_asked(argv)
        from selfpretrain.config.flags import split_words

        # Those of `list_flags` are left out, by their default. They are recipe keys, and stay in `flags`.
        declared = {
            flag.removeprefix("--"): bool if action.nargs in (0, "?") else str
            for action in self._actions
            for flag in action.option_strings
            if action.default is not argparse.SUPPRESS
        }
        words, flags = split_words(argv, declared, check_trainer=False)
        for key in declared:
            if value := flags.pop(key, None):
                words.append(f"--{key}" if value is True else f"--{key}={value}")
        return self.parse_args(words), flags
