"""A loaded model outlives its folder, travels in a pickle, and answers in forked workers."""

import contextlib
import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from samples import data_flags, run, tagged_rows, write

import selfpretrain
from selfpretrain.automl.deadline import Deadline
from selfpretrain.automl.learners import reader
from selfpretrain.inference.fits.loading import load_word_states
from selfpretrain.models.loading import load_tokenizer
from selfpretrain.models.placement import Placement
from selfpretrain.models.reader_network import Network
from selfpretrain.tasks import KINDS
from selfpretrain.tasks.scorer import Scorer
from selfpretrain_runtime.kinds.tags import Tags

pytestmark = pytest.mark.slow

TEXTS = ["we saw some iron", "a plum near the old nile"]


@pytest.fixture
def fit():
    """A folder laid out as `fit` leaves it, with an ensemble of a tagging network and a reader."""
    run("ner", *data_flags("ner", 40), "--max_steps", 2, "--output_dir", "fit/model")
    shutil.copytree("fit/model", "fit/best/network")
    tags = selfpretrain.load("fit/model").classes
    rows = [row | {"label": row["tags"]} for row in tagged_rows(40)]
    dataset = reader.tagging_dataset(
        Scorer(KINDS["ner"], Tags(tags)),
        rows,
        load_word_states("fit/model", load_tokenizer("fit/model"), Placement()),
        Deadline(),
    )
    (folder := Path("fit/best/reader")).mkdir()
    reader.save(dataset.reader, Network(dataset.sizes), "fit/model", folder)
    members = [
        {"name": name, "weight": 0.5, "temperature": 1, "offset": [0] * len(tags)} for name in ("network", "reader")
    ]
    write(
        "fit/best/blend.json",
        json.dumps({"format": 1, "kind": "ner", "classes": tags, "trained": {}, "members": members}),
    )
    return Path("fit")


def answers(model):
    return model.predict(TEXTS)["probability"].tolist(), model.embed(TEXTS).tolist()


def test_a_model_and_its_pickle_need_no_folder_and_hold_no_rows(fit, hub):
    for name in ("train.json", "test_predictions.jsonl", "seen.npy", "checkpoint-2/model.safetensors"):
        write(fit / "model" / name, "not for the pickle")
    on_hub = {path.relative_to("fit/model").as_posix(): path for path in fit.glob("model/*.*")}
    on_hub |= {path.relative_to(fit).as_posix(): path for path in fit.glob("best/**/*.*")}
    hub.repos["user/served"] = {name: path.read_bytes() for name, path in on_hub.items()}

    names = ["fit", "fit/best", "fit/model", "user/served"]
    wanted = [answers(selfpretrain.load(name)) for name in names]
    models = [selfpretrain.load(name) for name in names]
    shutil.rmtree(fit)
    shutil.rmtree(Path(os.environ["HF_HOME"], "hub", "models--user--served"))
    hub.reset()

    pickles = list(map(pickle.dumps, models))
    assert not any(b"not for the pickle" in pickled for pickled in pickles)
    assert [answers(pickle.loads(pickled)) for pickled in pickles] == list(map(answers, models)) == wanted


PREDICT = """
import json, sys
import selfpretrain

selfpretrain.load("fit").predict(["we saw some iron"])
selfpretrain.predict("fit", "rows.jsonl", output="predicted.jsonl")
print(json.dumps(list(sys.modules)))
"""


def test_loading_a_fit_and_predicting_imports_no_training_code(fit):
    write("rows.jsonl", tagged_rows(3))
    imported = json.loads(subprocess.check_output([sys.executable, "-c", PREDICT]))
    assert [name for name in imported if name.startswith(("selfpretrain.training", "selfpretrain.automl"))] == []
    assert "transformers.trainer" not in imported


def test_a_loaded_model_does_not_change_when_its_files_are_written_over(fit):
    model, wanted = selfpretrain.load(fit), answers(selfpretrain.load(fit))
    for path in fit.rglob("*.safetensors"):
        with path.open("r+b") as file:  # in place, as `cp` does
            file.write(bytes(path.stat().st_size))
    assert answers(model) == wanted


SERVER = """
import multiprocessing, threading
import numpy as np
import torch
import selfpretrain

torch.set_num_threads(2)
models = [selfpretrain.load("fit/model"), selfpretrain.load("fit")]


def answer(_=None):
    texts = ["we saw some iron near the old nile"] * 200
    probabilities = [np.ravel(model.predict(texts)["probability"].tolist()) for model in models]
    return np.concatenate([*probabilities, models[1].embed(texts).ravel()])


def ask_workers():
    with multiprocessing.get_context("fork").Pool(2) as pool:
        return pool.map(answer, range(2), chunksize=1)


def slow_call(inputs):
    is_predicting.set()
    threading.Event().wait(0.3)
    return run(inputs)


wanted = answer()
found = ask_workers()

is_predicting = threading.Event()
network = models[0]._system.models["network"]
run, network.run = network.run, slow_call
thread = threading.Thread(target=models[0].predict, args=["iron"])
thread.start()
is_predicting.wait()
found += ask_workers()
thread.join()

print([np.allclose(result, wanted, atol=1e-4) for result in found], torch.get_num_threads())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
def test_forked_workers_answer_after_a_prediction_and_during_one(fit):
    threads = {"OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "PASSIVE", "TOKENIZERS_PARALLELISM": "true"}
    command, pipe = [sys.executable, "-c", SERVER], subprocess.PIPE
    with subprocess.Popen(command, env=os.environ | threads, stdout=pipe, text=True, start_new_session=True) as server:
        try:
            said, _ = server.communicate(timeout=90)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)
    assert said == "[True, True, True, True] 2\n"
