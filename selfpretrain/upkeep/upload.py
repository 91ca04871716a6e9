"""Upload a `fit` folder. The repository is the stock `model/`, with the blend in `best/` beside it."""

import logging
import shlex
import tempfile
from pathlib import Path
from typing import Any

from selfpretrain.errors import InputError
from selfpretrain.prediction import blend
from selfpretrain.recipe.schema import Asked
from selfpretrain.runs.folder import read_stored
from selfpretrain.runs.hub import Repository

log = logging.getLogger(__name__)

SUMMARY = "summary.json"


def card_section(summary: dict[str, Any], name: str) -> str:
    whole, alone = (f"{100 * summary[key]['score']:.1f}" for key in ("best", "model"))
    return (
        "\n## The best system\n\n"
        f"The stock model here has a test {summary['metric']} of {alone}. The blend in `best/` has {whole}:\n\n"
        f'```python\nimport selfpretrain\n\nselfpretrain.load("{name}").predict(["Some text"])\n```\n'
    )


def warn_of_ngrams(folder: Path, members: list[Path]) -> None:
    if own := [member.name for member in members if not (member / "config.json").is_file()]:
        log.warning(
            "warning: these members of the blend hold n-grams of your text, and are uploaded too: %s. They are hashed, "
            "but anyone with the files can test whether a word or phrase was in it. To upload the network alone:\n  %s",
            ", ".join(own),
            shlex.join(["selfpretrain", "push", str(folder / "model")]),
        )


def push_fit(folder: Path, settings: Asked) -> None:
    if not (summary := read_stored(folder / SUMMARY)):
        raise InputError(f"{folder} is not finished. Run the same `fit` again, or push {folder / 'model'} alone.")
    home = folder / blend.FOLDER
    members = [home / member["name"] for member in blend.read_blend(home)["members"]]
    if missing := [member for member in members if not member.is_dir()]:
        raise InputError(f"{missing[0]} is missing, and the blend beside it needs it. Copy the whole folder.")
    paths = [folder / SUMMARY, home / blend.FILE]
    paths += [file for member in members for pattern in blend.MEMBER_FILES for file in member.glob(pattern)]
    warn_of_ngrams(folder, members)

    repository = Repository(settings, folder / "model")
    repository.claim()
    with tempfile.TemporaryDirectory() as scratch:
        card = Path(scratch, "README.md")
        card.write_bytes(
            (folder / "model" / "README.md").read_bytes() + card_section(summary, repository.name).encode()
        )
        repository.push_model({path.relative_to(folder).as_posix(): path for path in paths} | {card.name: card})
