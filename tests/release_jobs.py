"""The commands whose results a release is held to. Run as a program, it leaves what that release's code makes of them.

It uses only what is public, so the same commands serve the release and today's code.
"""

import json
import os
import pickle
import signal
import sys
from pathlib import Path
from unittest import mock

import quick_runs  # noqa: F401

SMALL = """--model tiny --hidden_size 32 --embedding_size 32 --intermediate_size 64 --vocab_size 300
    --generator_hidden_size 32 --pretrain.bf16 false --finetune.bf16 false --pretrain.disable_tqdm
    --finetune.disable_tqdm --pretrain.batch_size 8 --finetune.batch_size 8""".split()
SIX_STEPS = "--max_steps 6 --logging_steps 1 --dropout 0.1".split()
PAPER = "--layout packed --max_seq_length 24 --sampled_vocabulary 0 --gist_weight 0 --optim adamw_torch".split()
ROBERTA = "--model_type roberta --vocabulary bpe --type_vocab_size 1".split()
STOP_AT = 4


def from_random(name, *more):
    return ["--train_file", f"{name}.jsonl", "--test_file", f"{name}-test.jsonl", "--arm", "random", *more]


# name: the script, and its flags
RUNS = {
    "electra": ("pretrain_electra", ["--train_file", "finetune.jsonl", "--sampled_vocabulary", "20"]),
    "electra-paper": ("pretrain_electra", ["--train_file", "finetune.jsonl", *PAPER, "--mask_rate", "0.15"]),
    "mlm": ("pretrain_mlm", ["--train_file", "amount-train.jsonl", "--sampled_vocabulary", "20"]),
    "mlm-paper": ("pretrain_mlm", ["--train_file", "finetune.jsonl", *PAPER, *ROBERTA]),
    "classes": ("finetune", from_random("finetune", "--label_smoothing_factor", "0.1")),
    "patient": ("finetune", from_random("finetune", *"--patience 9 --eval_strategy steps --eval_steps 2".split())),
    "weighted": ("finetune", from_random("finetune", "--class_weights", "--linear_head")),
    "amounts": ("finetune", ["--train_file", "amount-train.jsonl", "--arm", "random", "--label_scale", "2"]),
    "ner": ("ner", from_random("ner", "--label_smoothing_factor", "0.1")),
    "qa": ("qa", from_random("qa")),
    "swag": ("swag", from_random("swag")),
    "multitask": ("multitask", ["tasks.yaml", "--arm", "random"]),
}
PREDICTIONS = {"classes": "finetune", "amounts": "amount", "ner": "ner", "qa": "qa", "swag": "swag", "fit": "finetune"}
SHORT = "--pretrain.max_steps 4 --finetune.max_steps 4 --learning_rates 3e-3".split()
STUDY = ["study", "mine.yaml", *SMALL, *SHORT]
FIT = ["fit", "finetune.jsonl", "--budget", "5s", *SMALL, *SHORT]
STUDY_FILE = {
    "tasks": {"topics": {"train_file": "finetune.jsonl", "test_file": "finetune-test.jsonl"}},
    "grids": [{"task": ["topics"], "arm": ["self", "random"]}],
    "tables": {"scores": {"rows": "task", "columns": "arm"}},
}


# The second release adds blends. name: the file, and the flags of its fit
BLENDED = [*SMALL, *SHORT, "--budget", "10m", "--extra_seeds", "1"]
BLENDS = {
    "classes": ["finetune.jsonl", *BLENDED, "--student_rows", "100", "--unlabeled", "more.txt"],
    "labels": ["labels.jsonl", *BLENDED, "--student_rows", "0"],
    "ner": ["ner.jsonl", *BLENDED, "--reader_steps", "4"],
    "qa": ["qa.jsonl", *BLENDED, "--reader_steps", "4"],
}
EXPORTS = {
    "published": "finetune.jsonl --budget 1m --published theirs --published_finetunes false".split(),
    "ner": ["ner.jsonl", *BLENDED, "--extra_seeds", "0", "--reader_steps", "4"],
}


def blend_command(name, folder):
    return ["fit", *BLENDS[name], "--output_dir", folder]


def flags_of(name):
    return [*RUNS[name][1], *SMALL, *SIX_STEPS]


def model_of(name):
    return next(Path("runs/fit").iterdir()) if name == "fit" else Path("links", name)


def predict_command(name, output):
    return ["predict", str(model_of(name)), f"{PREDICTIONS[name]}-test.jsonl", "--output", output]


def stop_on_the_way(main, command):
    from transformers import DefaultFlowCallback

    def signal_in_time(_, args, state, *rest, **options):
        if state.global_step + 1 == STOP_AT:
            os.kill(os.getpid(), signal.SIGTERM)

    with mock.patch.object(DefaultFlowCallback, "on_step_begin", signal_in_time):
        assert main(command) == 1


def build_blends(main):
    from selfpretrain.recipe.scripts import load_script

    def in_this_process(_, script, *argv, limit=None):
        if "stopped/classes/self-0.003" in map(str, argv):
            raise KeyboardInterrupt
        return load_script(script)(list(map(str, argv)))

    with mock.patch.multiple("selfpretrain.runs.worker.Worker", start=lambda _: None, run=in_this_process):
        for name, (file, *_) in BLENDS.items():
            assert main(blend_command(name, f"fits/{name}")) == 0
            assert main(["predict", f"fits/{name}", file, "--output", f"predicted/{name}.jsonl"]) == 0
        assert main(blend_command("classes", "stopped/classes")) == 1


def build_exports(main):
    """The third release adds published encoders and exports. Its rows hold what today's models would normalise."""
    import look_alikes

    from selfpretrain.recipe.scripts import load_script

    def in_this_process(_, script, *argv, limit=None):
        return load_script(script)(list(map(str, argv)))

    look_alikes.sentence_encoder("theirs", {"pooling_mode_max_tokens": True}, 16, "query: ")
    doing_nothing = dict.fromkeys(("start", "load"), lambda *_: None)
    with mock.patch.multiple("selfpretrain.runs.worker.Worker", **doing_nothing, run=in_this_process):
        for name, (file, *flags) in EXPORTS.items():
            Path(file).write_text(Path(file).read_text().replace("plum", "4539148803436467").replace("iron", "İron"))
            assert main(["fit", file, *flags, "--output_dir", f"fits/{name}"]) == 0
            assert main(["predict", f"fits/{name}", file, "--output", f"predicted/{name}.jsonl"]) == 0
    assert main(["export", "fits/published", "--exact", "--output_dir", "service"]) == 0
    build_pickles(doing_nothing | {"run": in_this_process})


def build_pickles(worker):
    """Pickle a loaded fit and a fitted estimator, each with the probabilities that it gives."""
    import selfpretrain

    rows = list(map(json.loads, Path("finetune.jsonl").read_text().splitlines()))
    texts, labels = [row["text"] for row in rows], [row["label"] for row in rows]
    classifier = selfpretrain.TextClassifier("1m", published="theirs", published_finetunes=False, output_dir="gone")
    with mock.patch.multiple("selfpretrain.runs.worker.Worker", **worker):
        classifier.fit(texts, labels)
    for name, model in {"model": selfpretrain.load("fits/published"), "classifier": classifier}.items():
        Path(f"{name}.pickle").write_bytes(pickle.dumps((model, texts, model.predict_proba(texts).tolist())))


def build_runs(main):
    Path("mine.yaml").write_text(json.dumps(STUDY_FILE))
    for name, (script, _) in RUNS.items():
        assert main([script, *flags_of(name), "--link", f"links/{name}"]) == 0
        stop_on_the_way(main, [script, *flags_of(name), "--output_dir", f"stopped/{name}"])
    assert main(STUDY) == main(FIT) == 0
    for name in PREDICTIONS:
        assert main(predict_command(name, f"predicted/{name}.jsonl")) == 0


if __name__ == "__main__":
    from selfpretrain.cli.main import main

    {"runs": build_runs, "blends": build_blends, "exports": build_exports}[sys.argv[1]](main)
