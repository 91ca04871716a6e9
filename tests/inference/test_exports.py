"""An export is trimmed only as far as its answers hold, and its server gives each client its own."""

import asyncio
import json
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import look_alikes
import numpy as np
import pytest
from huggingface_hub.utils import httpx
from safetensors.numpy import load_file
from samples import TOPICS, topic_rows, write
from sklearn.linear_model import LogisticRegression

import selfpretrain
import selfpretrain_runtime
from selfpretrain.automl.learners import frozen
from selfpretrain.automl.learners.encoder_files import save_encoder
from selfpretrain.cli.main import main
from selfpretrain.errors import InputError
from selfpretrain.inference.exporting import trimming, versions
from selfpretrain.inference.exporting.averaging import distil, write_average
from selfpretrain.inference.exporting.graphs import write_int8
from selfpretrain.inference.fits.calibration_records import HeldOut
from selfpretrain.inference.fits.member import Member
from selfpretrain.models.placement import Placement
from selfpretrain_runtime.kinds.texts import Classes
from selfpretrain_runtime.members.frozen import Frozen
from selfpretrain_runtime.members.onnx_run import OnnxRun
from selfpretrain_runtime.serving.predictor import Predictor
from selfpretrain_runtime.serving.server import app_for
from selfpretrain_runtime.serving.settings import Settings
from selfpretrain_runtime.system import System, Weighting

pytestmark = pytest.mark.slow

TRUTH = np.random.default_rng(0).integers(2, size=1000)


FORKING = """
import os, sys, selfpretrain_runtime

model = selfpretrain_runtime.load(".", threads=2)
if child := os.fork():
    print(os.waitpid(child, 0)[1])
else:
    print(len(model.predict(["a plum"])))
"""


class Noisy:
    """A member that knows `TRUTH`, up to some noise. Each of its texts is the number of a row."""

    def __init__(self, noise, seed, milliseconds=1):
        self.table = 2 * np.eye(2)[TRUTH] + noise * np.random.default_rng(seed).normal(size=(1000, 2))
        self.milliseconds = milliseconds

    def logits(self, examples):
        return self.table[[int(example["text"][0]) for example in examples]]


def system_of(weights, **members):
    weightings = [Weighting(name, weight, 1, [0, 0]) for name, weight in zip(members, weights, strict=True)]
    return System("classification", Classes(["0", "1"]), {}, weightings, members)


def test_only_a_member_that_changes_no_answers_goes_unless_there_is_a_time_limit(monkeypatch):
    def seconds(apply, _):
        members = apply.system.models.values() if hasattr(apply, "system") else [apply.__self__]
        return sum(item.milliseconds for item in members) / 1000

    for module in (trimming, versions):
        monkeypatch.setattr(module, "seconds_for_one", seconds)
    members = {"slow": Noisy(1, 1, 10), "copy": Noisy(1, 1, 20), "quick": Noisy(1.5, 2), "other": Noisy(1.5, 3)}
    rows = [{"text": [str(place)], "label": str(label)} for place, label in enumerate(TRUTH)]
    held_out = HeldOut(rows, {"0": 0, "1": 1}, "accuracy", False, list(range(len(rows))))
    workshop = versions.Workshop(Path(), rows, None, Path(), 1)
    trimmer = trimming.Trimmer(system_of([0.55, 0.005, 0.22, 0.225], **members), held_out, Path(), workshop)
    assert list(trimmer.harmlessly().versions) == ["slow", "quick", "other"]
    fast = trimmer.within(0.005)
    assert list(fast.versions) == ["quick", "other"] and 0.85 < fast.score < trimmer.whole.score
    assert fast.system.trained["precision"]["wrong"][0] == pytest.approx(1000 * (1 - fast.score), abs=10)
    with pytest.raises(InputError, match="fastest member takes 1 ms"):
        trimmer.within(0.0005)


def test_an_export_serves_by_itself_and_answers_what_is_under_way_when_stopped():
    look_alikes.encoder("m", "AutoModelForSequenceClassification", labels=list(TOPICS), initializer_range=0.3)
    texts = [row["text"] for row in topic_rows(40)]
    wanted = selfpretrain.predict("m", texts)["probability"].tolist()
    assert main(["export", "m", "--output_dir", "d"]) == 0
    write("d/members/network/stray.txt", "mine")
    assert main(["export", "m", "--output_dir", "d"]) == 2 and Path("d/members/network/stray.txt").is_file()

    write_int8(Path("d/model.onnx"), Path("small.onnx"))
    run, ids = OnnxRun(Path("small.onnx"), 1, one_at_a_time=True), np.array([[2, 9, 22, 3, 0], [2, 30, 31, 32, 3]])
    inputs = {"input_ids": ids, "attention_mask": (ids > 0).astype(np.int64), "token_type_ids": 0 * ids}
    assert (run(inputs)[0] == run({name: item[:1, :4] for name, item in inputs.items()})[0]).all()
    assert run(inputs) == pytest.approx(OnnxRun(Path("d/model.onnx"), 1)(inputs), abs=0.3)

    command = [sys.executable, "-X", "importtime", "-m", "selfpretrain_runtime", "serve", "--port", "0"]
    with subprocess.Popen(command, cwd="d", stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as server:
        try:
            log = [server.stdout.readline()]
            while log[-1] and not log[-1].startswith("Serving on"):
                log.append(server.stdout.readline())
            client = httpx.Client(base_url=log[-1].split()[-1].removesuffix("/docs"))
            with ThreadPoolExecutor(8) as threads:
                replies = threads.map(lambda text: client.post("/predict", json={"inputs": [[[]], text]}).json(), texts)
                errors, answers = zip(*replies, strict=True)
                assert [item["probability"] for item in answers] == pytest.approx(wanted, abs=1e-4)
                assert {item["error"] for item in errors} == {"a text must be a string"}
                assert client.post("/predict", json={"inputs": ["plum"] * 1001}).status_code == 413
                assert client.post("/predict", json={"inputs": ["plum " * 200_001]}).status_code == 413
                assert "plum" not in client.post("/predict?plum", json={"inputs": "plum"}).text
                assert "//" not in client.get("/docs").text and client.get("/health").json() == {"status": "ok"}
                assert "/predict" in client.get("/openapi.json").json()["paths"]
                slow = threads.submit(client.post, "/predict", json={"inputs": texts * 5, "explain": True}, timeout=60)
                time.sleep(0.1)
                server.send_signal(signal.SIGTERM)
                assert len(slow.result().json()) == 200
            log += server.stdout.readlines()
            assert server.wait() == 0
        finally:
            server.kill()
    imported = {line.split("|")[-1].strip() for line in log}
    assert not {"torch", "scipy", "selfpretrain"} & imported and "plum" not in "".join(log)
    assert selfpretrain_runtime.load("d").predict(texts[0])[0]["probability"] == pytest.approx(wanted[0], abs=1e-4)
    assert subprocess.check_output([sys.executable, "-c", FORKING], cwd="d", text=True, timeout=60) == "1\n0\n"
    assert "USER 65534" in (docker := Path("d/Dockerfile").read_text()) and "ORT_DISABLE_TELEMETRY=1" in docker


def test_waiting_requests_are_predicted_together_and_a_full_queue_is_refused():
    sizes, released = [], threading.Event()

    class Held(Noisy):
        def logits(self, examples):
            sizes.append(len(examples))
            released.wait(10)
            return super().logits(examples)

    app = app_for(Predictor(system_of([1], held=Held(0, 0))), Settings(max_waiting=4))

    async def ask():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://127.0.0.1") as client:

            def post(text):
                return asyncio.create_task(
                    client.post(
                        "/predict", content=json.dumps({"inputs": [text]}), headers={"content-type": "application/json"}
                    )
                )

            calls = [post("0")]
            while not sizes:
                await asyncio.sleep(0.01)
            calls += [post(text) for text in ("1", "2", "no number \ud83d", "3", "4")]
            await asyncio.wait(calls, return_when=asyncio.FIRST_COMPLETED)
            released.set()
            return await asyncio.gather(*calls)

    *replies, refused = asyncio.run(ask())
    assert refused.status_code == 503 and sizes[:2] == [1, 4]
    assert [item.json()[0]["prediction"] for item in replies] == [*map(str, TRUTH[:3]), None, str(TRUTH[3])]


class Counting:
    """A member that records its batches, and answers only once it is released."""

    def __init__(self):
        self.batches, self.released = [], threading.Event()

    def logits(self, examples):
        self.batches.append([example["text"][0] for example in examples])
        self.released.wait(10)
        return np.zeros((len(examples), 2))


async def call(app, body, hangs_up=None, is_whole=True):
    """Send one request straight to the ASGI application, and return its status."""
    sent, messages = [], [{"type": "http.request", "body": json.dumps(body).encode(), "more_body": not is_whole}]

    async def receive():
        if messages:
            return messages.pop()
        await (hangs_up or asyncio.Event()).wait()
        return {"type": "http.disconnect"}

    async def send(message):
        sent.append(message)

    scope = {"type": "http", "method": "POST", "path": "/predict", "query_string": b""}
    await app(scope | {"headers": [(b"content-type", b"application/json")]}, receive, send)
    return sent[0]["status"]


def test_costly_requests_are_refused_before_the_model_runs_and_a_stalled_one_times_out(monkeypatch):
    monkeypatch.setattr("selfpretrain_runtime.serving.server.STALL_SECONDS", 0.05)
    app = app_for(Predictor(system_of([1], counting=(member := Counting()))), Settings())
    for text in ("x" * 990_000, "\ufdfa" * 20_000, "a" + "\u0301\u0316" * 20_000):
        assert asyncio.run(call(app, {"inputs": [text]})) == 413
    assert asyncio.run(call(app, {"inputs": ["some words " * 9000], "explain": True})) == 413
    assert asyncio.run(call(app, {"inputs": ["a"]}, is_whole=False)) == 408 and not member.batches
    member.released.set()
    assert asyncio.run(call(app, {"inputs": [{"text": "a", "unread": "x" * 900_000}]})) == 200


@pytest.mark.parametrize(("leaves", "sizes"), [(False, [128, 1, 128, 44]), (True, [128, 1])])
def test_a_large_request_takes_turns_and_is_dropped_when_its_client_goes(leaves, sizes):
    app = app_for(Predictor(system_of([1], counting=(member := Counting()))), Settings())

    async def ask():
        large = asyncio.create_task(call(app, {"inputs": list(map(str, range(300)))}, gone := asyncio.Event()))
        while not member.batches:
            await asyncio.sleep(0.01)
        small = asyncio.create_task(call(app, {"inputs": ["small"], "top_k": 1}))
        if leaves:
            gone.set()
        await asyncio.sleep(0.1)
        member.released.set()
        await asyncio.gather(large, small)

    asyncio.run(ask())
    assert list(map(len, member.batches)) == sizes


def test_an_encoder_that_a_blend_holds_twice_is_exported_once_with_the_same_answers(monkeypatch):
    monkeypatch.setattr(versions, "SMALL_BYTES", 0)
    look_alikes.sentence_encoder("st", {"pooling_mode_mean_tokens": True}, 32, "")
    rows = [{"text": [row["text"]], "label": row["label"]} for row in topic_rows(450)]
    class_ids = {name: place for place, name in enumerate(TOPICS)}
    vectors = frozen.vectors_of("st", 32, Placement())
    for name, part in (("first", rows[:225]), ("second", rows[225:])):
        probe = Frozen(vectors, False, np.zeros(32, np.float32), np.zeros((32, 3)), np.zeros(3))
        linear = LogisticRegression(C=100, max_iter=1000).fit(
            probe.features_of(part), [class_ids[row["label"]] for row in part]
        )
        probe.weights, probe.bias = linear.coef_.T, linear.intercept_
        save_encoder("st", vectors.tokenizer, folder := Path("fit/best", name))
        probe.save(folder)
        Member(folder, "frozen").record()
    members = [{"name": name, "weight": 0.5, "temperature": 1, "offset": [0, 0, 0]} for name in ("first", "second")]
    stored = {"format": 1, "kind": "classification", "classes": list(TOPICS), "members": members, "trained": {}}
    write("fit/best/blend.json", json.dumps(stored))
    held_out = HeldOut(rows, class_ids, "accuracy", False, list(range(len(rows))))
    monkeypatch.setattr(HeldOut, "beside", lambda _: held_out)

    assert main(["export", "fit", "--output_dir", "d"]) == 0
    assert [file.parent.name for file in Path("d/members").glob("*/model.onnx")] == ["first"]
    texts = [row["text"] for row in topic_rows(300, seed=1)]
    whole, exported = (selfpretrain.load(name).predict_proba(texts) for name in ("fit", "d"))
    assert (whole.argmax(1) == exported.argmax(1)).mean() > 0.97


def test_weights_are_averaged_by_their_shares_and_a_head_stays_its_own():
    bare, tuned = (
        look_alikes.encoder("bare", seed=1),
        look_alikes.encoder("tuned", "AutoModelForSequenceClassification"),
    )
    write_average({Path("tuned"): 0.3, Path("bare"): 0.1}, Path("mean"))
    mean, key = load_file("mean/model.safetensors"), "encoder.layer.0.output.dense.weight"
    assert mean[f"bert.{key}"] == pytest.approx(
        0.75 * tuned.bert.state_dict()[key] + 0.25 * bare.state_dict()[key], abs=1e-7
    )
    for key in ("bert.pooler.dense.weight", "classifier.weight"):
        assert mean[key] == pytest.approx(tuned.state_dict()[key], abs=1e-7)


def test_a_probe_that_is_taught_the_validation_rows_is_judged_as_if_it_had_not_seen_them():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(60, 40))
    teacher = features @ rng.normal(size=(40, 2)) + rng.normal(size=(60, 2))
    features, teacher = np.tile(features, (2, 1)), np.tile(teacher, (2, 1))  # a duplicate must not give a row away
    probe = SimpleNamespace(features_of=lambda _: features, weights=np.zeros((40, 2)), bias=np.zeros(2))
    correction = distil(probe, [{}] * 120, teacher, groups=np.arange(120) % 60)
    taught = features @ probe.weights + probe.bias
    assert np.std(taught - teacher) < 0.8 and 1.2 < np.std(taught + correction - teacher) < 2.5
