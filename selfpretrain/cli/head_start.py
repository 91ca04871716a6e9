"""Prepare a pretraining run's data in a second process, while the first imports torch. The two meet in the cache."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

from selfpretrain.machine import cores
from selfpretrain.recipe.scripts import SCRIPTS

MOST_COUNTED = 500_000  # tokens. On more, the run is ready by now, and counting beside it would only take memory.


@contextlib.contextmanager
def head_start(script: str, argv: list[str]) -> Iterator[None]:
    """The helper says nothing. Whatever it cannot do, the run does itself, and reports."""
    is_launched = "RANK" in os.environ
    if not SCRIPTS[script].objective or is_launched or "torch" in sys.modules or cores() < 2:
        yield
        return
    command = [sys.executable, "-P", "-m", __name__, script, *argv]
    nothing = subprocess.DEVNULL
    with subprocess.Popen(command, stdin=nothing, stdout=nothing, stderr=nothing) as helper:
        try:
            yield
        finally:
            helper.terminate()


def import_tokenizer_without_torch() -> Any:
    """transformers looks for torch once, and loads in a second if it finds none."""
    sys.modules["torch"] = None  # type: ignore[assignment]
    try:
        from transformers import PreTrainedTokenizerFast
    finally:
        del sys.modules["torch"]
    return PreTrainedTokenizerFast


def fill_caches(script: str, argv: list[str]) -> None:
    """For a run from random weights on local files, which is the one that starts often."""
    from selfpretrain.data.task import load_task
    from selfpretrain.recipe.flags import split_words
    from selfpretrain.recipe.merge import load_recipe

    names, flags = split_words(argv, check_trainer=False)
    recipe = load_recipe(names[0] if names else None, flags, "pretrain", check_trainer=False)
    data, encoder, settings = recipe.data, recipe.encoder, recipe.pretrain
    if data.dataset_name or data.tasks or data.outside_file or data.outside_size:
        return
    task = load_task(data, "required" if data.stratify else "unused")
    if encoder.tokenizer_name or settings.model_name_or_path or settings.init != "random":
        return

    tokenizer_class = import_tokenizer_without_torch()
    from selfpretrain.corpus.cooccurrence import counted_vectors
    from selfpretrain.corpus.sequences import corpora_of, trained_vocabulary

    tokenizer = tokenizer_class.from_pretrained(trained_vocabulary(encoder, task.corpus))
    settings.objective = SCRIPTS[script].objective
    corpus, _ = corpora_of(task, recipe, tokenizer)
    width = encoder.embedding_size or encoder.hidden_size
    if settings.count_embeddings and width and corpus.facts["tokens"] < MOST_COUNTED:
        counted_vectors(corpus, tokenizer, width)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that nothing is left half built
    fill_caches(sys.argv[1], sys.argv[2:])
    os._exit(0)
