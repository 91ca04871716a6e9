"""`selfpretrain_runtime` predicts by itself."""

import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import SMALL, topic_rows, write
from sklearn.feature_extraction import FeatureHasher

import selfpretrain
from selfpretrain.cli.main import main
from selfpretrain_runtime.members.hashing import murmur

WITH_THE_RUNTIME_ALONE = """
import importlib, json, pkgutil, sys
from pathlib import Path

import selfpretrain_runtime
from selfpretrain_runtime.kinds.texts import Classes
from selfpretrain_runtime.members.linear import Linear
from selfpretrain_runtime.system import System

for module in pkgutil.walk_packages(selfpretrain_runtime.__path__, "selfpretrain_runtime."):
    importlib.import_module(module.name)
stored = json.loads(Path("out/best/blend.json").read_text())
system = System.of_ensemble(stored, Classes, lambda name: Linear.load(Path("out/best", name)))
print(json.dumps([system.apply([{"text": [sys.argv[1]]}])[1], list(sys.modules)]))
"""


def test_it_predicts_as_the_package_does_without_the_heavy_libraries(in_this_process, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("selfpretrain.training.runs.worker.Worker.run", interrupt)
    assert main(["fit", write("a.jsonl", topic_rows(100)), *SMALL, "--output_dir", "out"]) == 1
    [row], loaded = json.loads(subprocess.check_output([sys.executable, "-c", WITH_THE_RUNTIME_ALONE, "we saw a plum"]))
    [wanted] = selfpretrain.predict("out", ["we saw a plum"]).to_dict("records")
    assert row == {"prediction": "fruit", "probability": pytest.approx(wanted["probability"])}
    assert not {"torch", "transformers", "pandas", "scipy", "sklearn", "selfpretrain"} & set(loaded)


@given(st.lists(st.text(), min_size=1))
def test_its_hashes_are_those_that_stored_models_were_made_with(strings):
    hasher = FeatureHasher(2**31 - 1, input_type="string")
    assert murmur(strings).tolist() == hasher.transform([string] for string in strings).indices.tolist()
