"""The object that `selfpretrain.load` returns."""

import dataclasses
import os
from typing import Any

import numpy as np
import pandas as pd

from selfpretrain.config.schema import Data
from selfpretrain.data.readers.frames import memory_table
from selfpretrain.errors import InputError
from selfpretrain.inference import inputs, snapshot, tables
from selfpretrain.inference.embedding import Embedder
from selfpretrain.inference.saved import Saved
from selfpretrain.inference.system import load_system, renamed_as_asked
from selfpretrain.machine import fork_safe_lock
from selfpretrain.models.config_facts import NoHead
from selfpretrain.models.placement import Placement
from selfpretrain.tasks import KINDS
from selfpretrain.tasks.kind import ANSWERS, TAGS, TaskKind
from selfpretrain.tasks.tables.table import Table
from selfpretrain_runtime.kinds.texts import EVEN_CUT
from selfpretrain_runtime.labelling import Labeller, typed_classes
from selfpretrain_runtime.system import System


class Model:
    """A model that is loaded once, and then applied many times.

    Its methods take a text, any sequence of texts, of pairs or of dicts, a DataFrame, or the `Path` of a file. Their
    keyword arguments are the flags of the commands, such as `text="body"`.

    It holds all that it needs, and so does its pickle: the folder may change or go.
    """

    __module__ = "selfpretrain"  # so that a pickle names the public place, and this file may move

    def __init__(self, name: str, placement: Placement | None = None) -> None:
        """Load a folder or a Hub id. The oldest pickles call this with the name alone."""
        self._placement = placement or Placement()
        self._name = os.path.abspath(name) if os.path.isdir(name) else name
        self._lock = fork_safe_lock()  # a tokenizer cannot serve two threads at once
        with self._lock:
            saved = Saved(self._name)
            self._load(saved)
            self._files = snapshot.model_files(saved)

    def _load(self, saved: Saved) -> None:
        """Load the system. A checkpoint with no head only embeds, and `_system` then holds the reason."""
        self._embedders: dict[bool, Embedder] = {}  # by whether it is the fast one
        self._system: System | str
        try:
            self._system = load_system(saved, self._placement)
        except NoHead as reason:
            self._system = str(reason).replace(saved.name, self._name)
            self._embedders[False] = Embedder(saved, self._placement)

    def __getstate__(self) -> dict[str, Any]:
        """Return the model's files. Of its device, only "cpu" is kept, as a pickle may open without this GPU."""
        return {"name": self._name, "files": self._files, "use_cpu": self._placement.device == "cpu"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._name, self._files = state["name"], state["files"]
        self._placement = Placement("cpu" if state.get("use_cpu") else None)
        self._lock = fork_safe_lock()
        with self._lock, snapshot.unpacked(self._files, self._name) as saved:
            self._load(saved)

    def __repr__(self) -> str:
        return f"selfpretrain.load({self._name!r})"

    @property
    def classes(self) -> list[Any]:
        """The classes, in the order of `predict_proba`. It is empty for a model that has no named classes."""
        if isinstance(self._system, str) or not self._system.decoder.names_classes:
            return []
        return typed_classes(self._system.decoder.classes, self._system.trained.get("label_type"))

    @property
    def cut(self) -> float:
        """The threshold of a multi-label model: it gives a label above this probability."""
        return self._with_head().trained.get("cut", EVEN_CUT)

    @property
    def class_offsets(self) -> list[float]:
        """What is added to each class's log-probability to choose the answer. Only some metrics need any."""
        return self._with_head().trained.get("class_offsets") or [0.0] * len(self.classes)

    def _with_head(self) -> System:
        """Return the system, or raise the reason why this checkpoint cannot predict."""
        if isinstance(self._system, str):
            raise InputError(self._system)
        return self._system

    def _loaded_embedder(self, fast: bool) -> Embedder:
        """Return the embedder. Most models never embed, so it is loaded on demand."""
        if fast not in self._embedders:
            with snapshot.unpacked(self._files, self._name) as saved:
                self._embedders[fast] = Embedder(saved, self._placement, fast)
        return self._embedders[fast]

    def _open(self, texts: Any, flags: dict[str, Any], kind: TaskKind | None) -> tuple[Table, Data]:
        """Return the input as a table, with the options for reading it."""
        # Merging a recipe would take longer than predicting a text.
        options = inputs.reading_options(flags, kind) if flags else Data(kind=kind and kind.name)  # type: ignore[arg-type]
        if isinstance(texts, os.PathLike):
            return inputs.open_input(os.fspath(texts), options), options
        table, pair_columns = memory_table(texts, lists_are_words=bool(kind and kind.head == TAGS))
        return table, dataclasses.replace(options, text_column_names=pair_columns) if pair_columns else options

    def predict(
        self, texts: Any, all_probabilities: bool = False, min_probability: float | None = None, **flags: Any
    ) -> pd.DataFrame:
        """Return the input's columns with the predictions added."""
        system, predict_options = self._with_head(), tables.pop_predict_options(flags)
        table, options = self._open(texts, flags, KINDS[system.kind])
        predict_options = dataclasses.replace(
            predict_options, all_probabilities=all_probabilities, min_probability=min_probability
        )
        labeller = Labeller(renamed_as_asked(system, options.rename, from_training=None), predict_options)
        columns = inputs.input_columns(table, options, KINDS[system.kind], system.trained)
        with self._lock:
            rows = list(tables.predicted_rows(table, columns, labeller))
        added = tables.added_names(table, columns, labeller).values()
        if isinstance(texts, pd.DataFrame):
            return texts.assign(**{name: [row[name] for row in rows] for name in added})
        index = texts.index if isinstance(texts, pd.Series) else None
        return pd.DataFrame(rows, index, columns=None if rows else [*table.columns, *added])

    def predict_proba(self, texts: Any, **flags: Any) -> np.ndarray:
        """Return a probability for each of `classes`, or for each choice. A row that cannot be read is NaN."""
        system = self._with_head()
        if KINDS[system.kind].head in (TAGS, ANSWERS) or "probability" not in system.decoder.columns:
            raise InputError(f"A {system.kind} model has no probability for each class of a row. Use predict.")
        table, options = self._open(texts, flags, KINDS[system.kind])
        if options.rename:
            raise InputError("rename: its columns stand for `classes`. Use predict with all_probabilities.")
        columns = inputs.input_columns(table, options, KINDS[system.kind], system.trained)
        parts, empty = [], np.zeros((0, len(self.classes)))
        with self._lock:
            for chunk in inputs.chunks(table, columns, "not predicted"):
                examples = list(chunk.examples.values())
                probabilities = system.decoder.probabilities(system.logits(examples), examples) if examples else empty
                parts.append(chunk.spread(np.asarray(probabilities, float), np.nan))
            tables.warn_of_truncation(table, system)
        width = max(part.shape[1] for part in (empty, *parts))  # rows differ in their number of choices
        return np.concatenate([np.pad(part, ((0, 0), (0, width - part.shape[1]))) for part in parts] or [empty])

    def embed(self, texts: Any, fast: bool = False, **flags: Any) -> np.ndarray:
        """Return a vector of length 1 for each row. That of a row with no text is zero. `fast` computes in int8."""
        table, options = self._open(texts, flags, kind=None)
        with self._lock:
            embedder = self._loaded_embedder(fast)
            columns = inputs.columns_to_embed(table, options, embedder.trained)
            return np.concatenate([embedder([]), *tables.embedded_chunks(table, columns, embedder)])
