"""The `selfpretrain` command. Each subcommand imports what it needs only when it runs, so that --help is instant."""

import contextlib
import importlib
import io
import sys

from selfpretrain import __version__
from selfpretrain.cli.parser import HelpWasShown, Parser
from selfpretrain.config.scripts import SCRIPTS, load_script, remark_on_edits
from selfpretrain.errors import InputError, exit_status, suggestion

# The headings of --help, with each command's (module, summary). It is the function of its name in that module of cli/.
GROUPS = {
    "From a file to a model": {
        "check": ("data", "show how a file will be read, and train nothing"),
        "fit": ("fitting", "train the best model within a time budget, and say whether pretraining helped"),
        "demo": ("fitting", "run fit on WordNet, which takes four minutes"),
    },
    "Using a model": {
        "predict": ("using", "label a new file"),
        "evaluate": ("using", "score a model on new labelled rows"),
        "embed": ("using", "write one vector for each row"),
        "review": ("using", "list the labels to check, and the rows to label next"),
        "correct": ("using", "copy the labels from a reviewed file back into your data"),
        "export": ("using", "write a model that runs without torch"),
        "serve": ("using", "answer requests over HTTP"),
        "push": ("sharing", "upload a model to the Hugging Face Hub"),
    },
    "The papers: studies": {
        "study": ("studies", "run all the jobs of one of the papers' tables or figures"),
        "report": ("studies", "write a study's tables and figures"),
        "models": ("sharing", "list or download the models that the first paper released"),
    },
    "The papers: training scripts": {name: ("", script.summary) for name, script in SCRIPTS.items()},  # no module
    "Recipes and the cache": {
        "show": ("recipes", "print a recipe with its defaults and flags merged in"),
        "copy": ("recipes", "copy the scripts and recipes into a folder, to edit them"),
        "prepare": ("recipes", "download and tokenize a recipe's data ahead of a run"),
        "cache": ("caching", "show or clear the cached copies of your text"),
    },
}
COMMANDS = {name: module for commands in GROUPS.values() for name, (module, _) in commands.items()}


def usage() -> str:
    """Return the text of `selfpretrain --help`."""
    lines = ["usage: selfpretrain COMMAND ..."]
    for heading, commands in GROUPS.items():
        lines += ["", heading, *(f"  {name:18}{summary}" for name, (_, summary) in commands.items())]
    return "\n".join(
        [*lines, "", "`selfpretrain COMMAND --help` lists a command's flags, and --version prints the version."]
    )


def run_script(name: str, argv: list[str]) -> None:
    """Run a training script in this process: the shipped one, or the user's copy in `--scripts`."""
    parser = Parser(name, add_help=False)
    parser.add_argument("--scripts")
    options, argv = parser.parse_known_args(argv)
    remark_on_edits([name], options.scripts)
    try:
        load_script(name, options.scripts)(argv)
    except SystemExit as exit:
        if exit.code:  # 0 follows the script's --help
            raise


def dispatch(argv: list[str]) -> None:
    """Run the command that the first word names."""
    # The deepspeed launcher puts --local_rank first.
    command, *rest = [word for word in argv if not word.startswith("--local_rank=")] or ["--help"]
    if command in ("-h", "--help"):
        print(usage())
    elif command == "--version":
        print(__version__)
    elif command in SCRIPTS:
        run_script(command, rest)
    elif command in COMMANDS:
        module = importlib.import_module(f"selfpretrain.cli.{COMMANDS[command]}")
        getattr(module, command)(rest)
    else:
        raise InputError(f"{command} is not a command.{suggestion(command, COMMANDS)}\n{usage()}")


def main(argv: list[str] | None = None) -> int:
    """Run a command line, by default this process's own, and return the exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # rows that are printed must not depend on the locale
    with contextlib.suppress(HelpWasShown):
        return exit_status(lambda: dispatch(sys.argv[1:] if argv is None else argv))
    return 0
