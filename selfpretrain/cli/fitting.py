"""Commands that run several scripts."""

from typing import Any

from selfpretrain.automl.deadline import Deadline
from selfpretrain.config.flags import split_words
from selfpretrain.data.corpus.wordnet import glosses_file
from selfpretrain.errors import InputError
from selfpretrain.training.runs.stopping import stopped_by_sigterm

DEMO = {"budget": "4m", "test_size": 5000, "max_train_samples": 2000, "output_dir": "runs/demo"}
OWN = dict.fromkeys(("budget", "scripts"), str) | {"overwrite": bool, "plan": bool}


def fit_and_print(names: list[str], flags: dict[str, Any]) -> None:
    budget = Deadline()
    from selfpretrain.automl.fit import run_fit
    from selfpretrain.training.runs.hardware import tune_allocator

    if str(flags.get("tune_allocator")).lower() != "false":  # this process applies the networks
        tune_allocator()
    with stopped_by_sigterm():
        summary = run_fit(names, flags, budget)
    if "text" in summary:  # --plan
        print(summary["text"])
        return
    from selfpretrain.automl.reporting.verdict import summary_text

    print(f"\n{summary_text(summary)}")


def fit(argv: list[str]) -> None:
    """selfpretrain fit FILE...|RECIPE [--budget 10m] [--test_file F] [--text COL ...] [--label COL] [--kind K]
                    [--published auto|HUB_ID|FOLDER] [--group COL] [--unlabeled FILE ...] [--against HUB_ID] [--plan]
                    [--class_weights] [--windows] [--pretrained FOLDER] [--output_dir D] [--scripts DIR] [--overwrite]

    Pretrain and finetune an encoder on the file, blend it with linear models, and say whether pretraining helped.
    --published lets a published encoder into the blend, and says what it added.
    --plan prints the steps and their seconds, and trains nothing.
    Leaves a folder for `predict`, with model/, report.html and summary.json. The same command again resumes.
    Any recipe key is a flag too; one that names no stage goes to finetuning. See docs/fit.md.
    """
    fit_and_print(*split_words(argv, OWN))


def demo(argv: list[str]) -> None:
    """selfpretrain demo [--budget 4m] [--output_dir D]

    `fit` on the glosses of WordNet 3.0 (Princeton University), with 2,000 labels of their 45 classes.
    """
    names, flags = split_words(argv, OWN)
    if names:
        raise InputError("The demo brings its own data. For yours, use `selfpretrain fit`.")
    fit_and_print([str(glosses_file())], DEMO | flags)
