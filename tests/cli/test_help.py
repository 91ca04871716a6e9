"""Each command's --help shows the flags that the docs show for it, and appears without importing torch."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from selfpretrain.cli.fitting import FIT_HELP
from selfpretrain.cli.main import COMMANDS, main
from selfpretrain.config.scripts import SCRIPTS

ROOT = Path(__file__).parents[2]
PAGES = {page.name: page.read_text(encoding="utf-8") for page in (ROOT / "README.md", *ROOT.glob("docs/*.md"))}
SUBCOMMANDS = [command for command in COMMANDS if command not in SCRIPTS]
# The pages that are about a few commands only. Every flag on such a page belongs to one of them.
COMMANDS_OF_PAGE = {
    "fit.md": ["fit"],
    "using.md": ["predict", "evaluate", "embed"],
    "upkeep.md": ["review", "correct", "evaluate", "fit"],
    "serving.md": ["export", "serve"],
}


def flags_in(text):
    """Return the flags in a text. Names that the user makes up are replaced by the help's placeholders."""
    flags = re.findall(r"(?<![\w-])--[a-z]\w*(?:\.\w+)*", text)
    flags = [re.sub(r"\.extra\.\w+", ".extra.KEY", flag) for flag in flags]
    return {re.sub(r"^--(tasks|arms)\..*", r"--\1.NAME.KEY", flag) for flag in flags}


def help_of(command, capsys):
    assert main([command, "--help"]) == 0
    return capsys.readouterr().out


@pytest.mark.parametrize("command", SUBCOMMANDS)
def test_the_help_has_the_flags_of_every_documented_command_line(command, capsys):
    text = "\n".join(PAGES.values()).replace("\\\n", " ")
    lines = re.findall(rf"(?:selfpretrain |`){command} ([^`#\n]*)", text)
    assert not flags_in(" ".join(lines)) - flags_in(help_of(command, capsys))


@pytest.mark.parametrize("page", COMMANDS_OF_PAGE)
def test_the_help_has_every_flag_that_a_commands_page_mentions(page, capsys):
    prose = re.sub(r"```.*?```", "", PAGES[page], flags=re.S)  # a block may run other programs too
    shown = flags_in(" ".join(help_of(command, capsys) for command in COMMANDS_OF_PAGE[page]))
    assert flags_in(prose) and not flags_in(prose) - shown


def test_fit_accepts_every_flag_in_its_help(hub, capsys):
    listed = [typed.split()[0] for group in FIT_HELP.values() for typed in group]
    for flag in [*listed, "--misspelt"]:
        assert main(["fit", "missing.csv", f"{flag}=1"]) == 2
        assert ("unknown" in capsys.readouterr().err.partition("must be")[0]) == (flag == "--misspelt"), flag


def test_the_main_help_lists_every_command_under_a_heading(capsys):
    assert main(["--help"]) == 0
    groups = [group.splitlines() for group in capsys.readouterr().out.split("\n\n")[1:-1]]
    heading_of = {line.split()[0]: heading for heading, *lines in groups for line in lines}
    assert set(heading_of) == set(COMMANDS)
    assert (heading_of["fit"], heading_of["predict"]) == ("From a file to a model", "Using a model")
    assert all(heading_of[command].startswith("The papers") for command in ("study", *SCRIPTS))


def test_no_help_imports_a_slow_library():
    code = f"""
import sys
from selfpretrain.cli.main import main
assert all(main([command, "-h"]) == 0 for command in {SUBCOMMANDS})
assert not {{"torch", "transformers", "sklearn", "pandas"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True, stdout=subprocess.DEVNULL)
