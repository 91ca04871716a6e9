"""Where the parts of a saved model are. It is the folder that `fit` left, a run, or a repository on the Hub."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download, snapshot_download
from huggingface_hub.errors import EntryNotFoundError

from selfpretrain.errors import InputError
from selfpretrain.modeling.loading import loading
from selfpretrain.prediction import blend
from selfpretrain.recipe.merge import load_recipe
from selfpretrain.recipe.schema import Data
from selfpretrain.runs.folder import read_stored
from selfpretrain.runs.seen import seen_by

SUMMARY = "summary.json"


class Saved:
    def __init__(self, name: str) -> None:
        self.name, self.is_local = name, Path(name).is_dir()
        if Path(name).is_file():
            raise InputError(f"{name} is a file. The model comes first: a run's folder, a fit's folder or a Hub id.")
        is_blend_alone = Path(name, blend.FILE).is_file()
        stock = Path(name).resolve().with_name("model") if is_blend_alone else Path(name, "model")
        self.network = str(stock) if (stock / "config.json").is_file() else name  # the stock transformers model

    def stock_model(self) -> str:
        if self.is_local and self.blend and self.network == self.name:
            raise InputError(f"{self.name} has no model/ yet. Let `fit` finish, or copy the whole folder.")
        return self.network

    def file(self, name: str) -> Path | None:
        if self.is_local:
            return Path(self.name, name) if Path(self.name, name).is_file() else None
        with loading(self.name):
            try:
                return Path(hf_hub_download(self.name, name))
            except EntryNotFoundError:
                return None

    def folder(self, name: str) -> Path:
        if self.is_local:
            return Path(self.name, name)
        with loading(self.name):
            return Path(snapshot_download(self.name, allow_patterns=f"{name}/*"), name)

    @cached_property
    def blend(self) -> Path | None:
        if Path(self.name, blend.FILE).is_file():
            return Path(self.name)
        return self.folder(blend.FOLDER) if self.file(f"{blend.FOLDER}/{blend.FILE}") else None

    @property
    def summary(self) -> dict[str, Any] | None:
        return read_stored(file) if (file := self.file(SUMMARY)) else None

    @cached_property
    def data_options(self) -> Data:
        """How its training files were read."""
        file = self.file("recipe.yaml") or Saved(self.network).file("recipe.yaml")
        try:
            return load_recipe(str(file), {}, "finetune", check_trainer=False).data if file else Data()
        except InputError:  # another project's file of that name
            return Data()

    def trained_on(self) -> np.ndarray | None:
        """The hashes of the texts whose labels it learnt; None if that is not known."""
        return seen_by(Path(self.network)) if self.is_local else None
