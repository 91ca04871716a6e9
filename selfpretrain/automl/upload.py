"""Upload a fit to the Hub. `model/` is the repository's root, and the ensemble goes in `best/` beside it."""

import html
import logging
import shlex
from pathlib import Path
from typing import Any

from selfpretrain.config.schema import TrainerSettings
from selfpretrain.errors import InputError
from selfpretrain.inference.fits.layout import ENSEMBLE_FILE, ENSEMBLE_FOLDER, SUMMARY
from selfpretrain.inference.fits.member import MODEL_FILES
from selfpretrain.inference.fits.migration import type_of_member
from selfpretrain.models.licences import credit, escape_markdown
from selfpretrain.records import read_stored
from selfpretrain.storage import read_json
from selfpretrain.training.hub import card, usage
from selfpretrain.training.hub.paths import Scrubber
from selfpretrain.training.hub.remote import Remote
from selfpretrain.training.hub.repository import Repository
from selfpretrain_runtime.members.types import member_type_named
from selfpretrain_runtime.side_columns import side_columns_of

log = logging.getLogger(__name__)


def check_privacy(folder: Path, holders: list[str], is_refused: bool) -> None:
    """Tell the user that the members in `holders` give away words of their text, or refuse to publish them."""
    warning = (
        f"These members of the blend hold n-grams of your text: {', '.join(holders)}. They are hashed, "
        "but anyone with the files can test whether a word or phrase was in it, and can piece rare words together."
    )
    if is_refused:
        alone = shlex.join(["selfpretrain", "push", str(folder / "model"), "--hub_private_repo", "false"])
        raise InputError(f"{warning} To publish them, pass --publish_ngrams. To publish the network alone:\n  {alone}")
    log.info(warning)


def fit_card(folder: Path, summary: dict[str, Any], licence_notice: str, scrubber: Scrubber, remote: Remote) -> str:
    """Return the repository's model card: that of `model/`, and then a section on the ensemble."""
    network = card.card_for_hub(folder / "model", scrubber, remote.name, remote.revision, summary)
    code = usage.package_code(usage.task_info(folder / "model"), usage.whole_repository(remote.name, remote.revision))
    if columns := side_columns_of(read_json(folder / ENSEMBLE_FOLDER / ENSEMBLE_FILE)["trained"]):
        listed = ", ".join(escape_markdown(column.name) for column in columns)
        code += f"\n\nIn place of each text, give it a dict that also has these columns: {listed}."
    text = (
        f"{network}\n## The best system\n\n"
        "The scores above are those of the network at the root of this repository. The blend in `best/` has a test "
        f"{summary['metric']} of {summary['best']['score']:.4f}, with this code:\n\n{code}\n"
    )
    return f"{text}\n{licence_notice}\n" if licence_notice else text


def push_fit(folder: Path, settings: TrainerSettings, publish_ngrams: bool = False) -> None:
    """Upload a finished fit's `model/`, `best/` and summary.json, with this machine's paths taken out."""
    if not (summary := read_stored(folder / SUMMARY)):
        raise InputError(f"{folder} is not finished. Run the same `fit` again.")
    home = folder / ENSEMBLE_FOLDER
    members = [home / member["name"] for member in read_json(home / ENSEMBLE_FILE)["members"]]
    if missing := [member for member in members if not member.is_dir()]:
        raise InputError(f"{missing[0]} is missing, and the blend beside it needs it. Copy the whole folder.")
    if holders := [member.name for member in members if member_type_named(type_of_member(member)).holds_text]:
        check_privacy(folder, holders, is_refused=settings.hub_private_repo is False and not publish_ngrams)
    if notice := credit(summary["best"].get("outside_weights", []), summary.get("published", {})):
        log.info(html.unescape(notice))

    paths = [folder / SUMMARY, home / ENSEMBLE_FILE]
    paths += [file for member in members for pattern in MODEL_FILES for file in member.glob(pattern)]
    scrubber = Scrubber([folder, *folder.glob("*/")])  # the summary quotes all of the fit's runs

    repository = Repository(settings, folder / "model")
    repository.claim()
    files = repository.model_files(scrubber)
    files |= {path.relative_to(folder).as_posix(): scrubber.copy_of(path) for path in paths}
    files[card.FILE] = fit_card(folder, summary, notice, scrubber, repository.remote).encode()
    repository.push_model(files)
