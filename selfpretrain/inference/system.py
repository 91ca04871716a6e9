"""Load whatever `predict` is given as a `System`: one network, the ensemble of a fit, or an export."""

import logging
from pathlib import Path

from selfpretrain.config.script_code import RELEASED
from selfpretrain.inference.fits.layout import ENSEMBLE_FILE
from selfpretrain.inference.fits.loading import load_member
from selfpretrain.inference.saved import Saved
from selfpretrain.models.applying import open_network
from selfpretrain.models.placement import Placement
from selfpretrain.records import IDENTITY, read_stored
from selfpretrain.tasks import KINDS
from selfpretrain.tasks.kind import TAGS
from selfpretrain.tasks.metrics.scored_split import Scored
from selfpretrain.tasks.scorer import Scorer
from selfpretrain.tasks.tables import renames
from selfpretrain.tasks.tables.labels import Example
from selfpretrain_runtime.serving.exported import open_export
from selfpretrain_runtime.system import System

log = logging.getLogger(__name__)


def warn_of_edits(folder: Path) -> None:
    """Warn if an edited script trained this network, as its edits are not applied here."""
    code = (read_stored(folder / IDENTITY) or {}).get("code")  # the digest of the script
    if code and code not in RELEASED:
        log.warning(
            "warning: an edited script made %s, and `predict` runs the stock model. "
            "If the edit changed the network, predict with that script and --do_predict.",
            folder,
        )


def load_system(saved: Saved, placement: Placement) -> System:
    """Load a saved model, ready to predict."""
    if saved.is_export:
        placement.check_for_export()
        return open_export(Path(saved.name), placement.threads)
    placement.check_device()
    if folder := saved.ensemble_folder:
        stored = read_stored(folder / ENSEMBLE_FILE) or {}
        return System.of_ensemble(
            stored, KINDS[stored["kind"]].decoder, lambda name: load_member(folder / name, placement)
        )
    network, kind, trained = open_network(saved.stock_model(), placement)
    warn_of_edits(Path(saved.network))
    return System.of_network(kind.name, network, trained)


def class_names(system: System) -> set[str]:
    """Return the names of a system's classes. For entities, those are their types."""
    if KINDS[system.kind].head == TAGS:
        return {tag[2:] for tag in system.decoder.classes if tag != "O"}  # without B- or I-
    return set(system.decoder.classes if system.decoder.names_classes else [])


def renamed_as_asked(system: System, asked: list[str] | None, from_training: list[str] | None) -> System:
    """Apply `--rename` where there is no labelled file to check it against.

    `from_training` are the renames of its training, which may be asked for again.
    """
    if names := renames.parse(asked):
        renames.require_known(names, class_names(system) | set(renames.parse(from_training)))
    return system.renamed(names)


def scorer_of(system: System, class_ids: dict[str, int]) -> Scorer:
    """Return the scorer of a system's logits. `class_ids` maps a file's labels to its classes."""
    return Scorer(KINDS[system.kind], system.decoder, class_ids)


def scored_by(system: System, examples: list[Example], class_ids: dict[str, int]) -> Scored:
    """Predict labelled examples, and score the predictions."""
    logits, predictions = system.apply(examples)
    return scorer_of(system, class_ids).scored(logits, examples, predictions)
