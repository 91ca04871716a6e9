"""Find the parts of a saved model: the folder that `fit` left, a run, an export, or a repository on the Hub."""

from functools import cached_property
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np

from selfpretrain.config.merge import load_recipe
from selfpretrain.config.schema import Data
from selfpretrain.errors import InputError
from selfpretrain.inference.fits.layout import ENSEMBLE_FILE, ENSEMBLE_FOLDER, SUMMARY
from selfpretrain.inference.fits.migration import read_plan
from selfpretrain.models.files import model_file, reading
from selfpretrain.records import IDENTITY, NETWORK_FILES, RESULT, check_whole, read_stored
from selfpretrain.storage import id_and_commit, read_json
from selfpretrain_runtime.serving import exported

LABEL_READING = "label_reading"  # the key in an export's `System.trained` for how its training files were read
SINGLE_GRAPH = "model.onnx"  # an export's single network
EMBEDDING = "selfpretrain_embedding"  # the key in its config.json for how it embeds


class Saved:
    """The files behind a model's name. It loads no weights.

    A fit has two models: its ensemble, and in `model/` one network as a plain transformers ("stock") checkpoint.
    """

    def __init__(self, name: str) -> None:
        self.name, self.is_local = name, Path(name).is_dir()
        if Path(name).is_file():
            raise InputError(f"{name} is a file. The model comes first: a run's folder, a fit's folder or a Hub id.")
        is_ensemble_folder = Path(name, ENSEMBLE_FILE).is_file()
        stock = Path(name).resolve().with_name("model") if is_ensemble_folder else Path(name, "model")
        self.network = str(stock) if (stock / "config.json").is_file() else name  # the stock model's folder or id

    @property
    def is_export(self) -> bool:
        return Path(self.name, exported.FILE).is_file()

    @cached_property
    def exported_embedding(self) -> dict[str, Any] | None:
        """How an export's single network embeds, or None if this is no such export."""
        config = Path(self.name, "config.json")
        if not (config.is_file() and Path(self.name, SINGLE_GRAPH).is_file()):
            return None
        with reading(self.name):
            return read_json(config).get(EMBEDDING)

    def stock_model(self) -> str:
        """Return the name of the plain transformers checkpoint, or raise an InputError that says why there is none."""
        if self.is_export:
            raise InputError(
                f"{self.name} is an export, which holds no checkpoint. Name the folder that it was made from."
            )
        if self.is_local and self.ensemble_folder and self.network == self.name:
            if self.summary and "model" not in self.summary:
                raise InputError(f"{self.name} has no model/, as its `fit` finetuned nothing. Give that more --budget.")
            raise InputError(f"{self.name} has no model/ yet. Let `fit` finish, or copy the whole folder.")
        if all(Path(self.network, name).is_file() for name in (RESULT, "recipe.yaml")):  # one of our runs
            check_whole(Path(self.network), [IDENTITY, *NETWORK_FILES])
        return self.network

    def file(self, name: str) -> Path | None:
        """Return the path of one file, downloaded if need be, or None if there is no such file."""
        return model_file(self.name, name)

    def folder(self, name: str) -> Path:
        """Return the path of a subfolder, downloaded if need be."""
        if self.is_local:
            return Path(self.name, name)
        repository, commit = id_and_commit(self.name)
        with reading(self.name):
            return Path(
                huggingface_hub.snapshot_download(repository, revision=commit, allow_patterns=f"{name}/*"), name
            )

    @cached_property
    def ensemble_folder(self) -> Path | None:
        """The folder of a fit's ensemble, or None for a single network."""
        if Path(self.name, ENSEMBLE_FILE).is_file():
            return Path(self.name)
        if self.file(f"{ENSEMBLE_FOLDER}/{ENSEMBLE_FILE}"):
            return self.folder(ENSEMBLE_FOLDER)
        if self.should_have_ensemble():
            missing = Path(self.name, ENSEMBLE_FOLDER, ENSEMBLE_FILE)
            raise InputError(f"{missing} is missing. Let `fit` go on, or copy the whole folder.")
        return None

    def should_have_ensemble(self) -> bool:
        """Return whether this fit made an ensemble. If that is lost, a far weaker `model/` must not answer."""
        if self.is_local and Path(self.name, ENSEMBLE_FOLDER).is_dir() and not self.file("config.json"):
            return True
        if self.is_local and not self.file(SUMMARY):
            return bool((read_plan(Path(self.name)) or {}).get("blends"))  # the oldest fits made no ensemble
        return "validation" in (self.summary or {}).get("best", {})  # an ensemble's entry has that score

    @property
    def summary(self) -> dict[str, Any] | None:
        """A fit's summary.json, or None."""
        return read_stored(file) if (file := self.file(SUMMARY)) else None

    @cached_property
    def data_options(self) -> Data:
        """The options that its training files were read with."""
        if self.is_export:
            return Data(**exported.read(Path(self.name, exported.FILE))["trained"][LABEL_READING])
        file = self.file("recipe.yaml") or Saved(self.network).file("recipe.yaml")
        try:
            return load_recipe(str(file), {}, "finetune", check_trainer=False).data if file else Data()
        except InputError:  # another project's file of that name
            return Data()

    def trained_on(self) -> np.ndarray | None:
        """Return the hashes of the texts whose labels it learnt, or None if they are not known."""
        from selfpretrain.data.seen_texts import seen_by  # slow to import

        if not self.is_local:
            return None
        runs = [Path(self.network), *sorted(Path(self.name).glob("random-*"))]  # a fit's runs from random weights
        records = (seen_by(folder) for folder in ([self.ensemble_folder] if self.ensemble_folder else []) + runs)
        return next((hashes for hashes in records if hashes is not None), None)
