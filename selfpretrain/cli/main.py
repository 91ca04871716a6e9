"""The selfpretrain command. Each subcommand imports what it needs, so that --help is instant."""

import contextlib
import importlib
import io
import sys

from selfpretrain import __version__
from selfpretrain.cli.parser import HelpWasShown, Parser
from selfpretrain.config.scripts import SCRIPTS, load_script, remark_on_edits
from selfpretrain.errors import InputError, exit_status, suggestion

# command: (module in selfpretrain.cli, summary)
COMMANDS = {
    "demo": ("fitting", "compare self-pretraining with the baselines on WordNet"),
    "fit": ("fitting", "from a labelled file to a model, and a verdict on pretraining"),
    "check": ("data", "read a file as a run would, and report on it"),
    "predict": ("using", "label a new file with a model"),
    "evaluate": ("using", "score a model on new labelled rows"),
    "review": ("using", "list the labels to check, and the rows to label next"),
    "correct": ("using", "put the decisions of a reviewed file back"),
    "embed": ("using", "write one vector for each row"),
    "export": ("using", "write the whole system, to run without torch"),
    "serve": ("using", "answer requests over HTTP"),
    "study": ("studies", "run all the jobs of one of the papers' tables or figures"),
    "report": ("studies", "write a study's tables and figures"),
    "show": ("recipes", "print a merged recipe"),
    "prepare": ("recipes", "build the data, vocabulary and corpus ahead of a run"),
    "push": ("sharing", "upload a run, or all that fit made, to the Hub"),
    "models": ("sharing", "list or download the models that the paper released"),
    "copy": ("recipes", "copy the scripts and recipes into a folder, to edit them"),
    "cache": ("caching", "show or clear the cached copies of your text"),
}
# argparse writes the help of these.
PARSED = "predict evaluate review correct embed export serve push models copy cache".split()


def usage() -> str:
    summaries = {name: summary for name, (_, summary) in COMMANDS.items()}
    summaries |= {name: script.summary for name, script in SCRIPTS.items()}
    listed = "\n".join(f"  {name:18}{summary}" for name, summary in summaries.items())
    return f"usage: selfpretrain COMMAND [--help] ...\n\n{listed}"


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
    # The deepspeed launcher puts --local_rank first.
    command, *rest = [word for word in argv if not word.startswith("--local_rank=")] or ["--help"]
    if command in ("-h", "--help"):
        print(usage())
    elif command == "--version":
        print(__version__)
    elif command in SCRIPTS:
        run_script(command, rest)
    elif command in COMMANDS:
        run = getattr(importlib.import_module(f"selfpretrain.cli.{COMMANDS[command][0]}"), command)
        if {"-h", "--help"} & set(rest) and command not in PARSED:
            print("usage:", run.__doc__.replace("\n    ", "\n").strip())
        else:
            run(rest)
    else:
        raise InputError(f"{command} is not a command.{suggestion(command, [*COMMANDS, *SCRIPTS])}\n{usage()}")


def main(argv: list[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # rows are data, whatever the locale
    with contextlib.suppress(HelpWasShown):
        return exit_status(lambda: dispatch(sys.argv[1:] if argv is None else argv))
    return 0
