"""Commands that run several scripts."""

from selfpretrain.data.wordnet import glosses_file
from selfpretrain.errors import InputError
from selfpretrain.fitting.stages import run_fit
from selfpretrain.recipe.flags import split_words

DEMO = {"budget": "4m", "test_size": 5000, "max_train_samples": 2000, "output_dir": "runs/demo"}
OWN = dict.fromkeys(("budget", "against", "scripts"), str)


def print_summary(summary: dict[str, object]) -> None:
    from selfpretrain.reporting.verdict import summary_text

    print(f"\n{summary_text(summary)}")


def fit(argv: list[str]) -> None:
    """selfpretrain fit FILE...|RECIPE [--budget 10m] [--test_file F] [--text COL ...] [--label COL] [--kind K]
                    [--group COL] [--unlabeled FILE ...] [--against HUB_ID] [--class_weights] [--windows]
                    [--pretrained FOLDER] [--output_dir D] [--scripts DIR]

    Pretrain and finetune an encoder on the file, blend it with linear models, and say whether pretraining helped.
    Leaves a folder for `predict`, with model/, report.html and summary.json. The same command again resumes.
    Any recipe key is a flag too; one that names no stage goes to finetuning. See docs/fit.md.
    """
    print_summary(run_fit(*split_words(argv, OWN)))


def demo(argv: list[str]) -> None:
    """selfpretrain demo [--budget 4m] [--output_dir D]

    `fit` on the glosses of WordNet 3.0 (Princeton University), with 2,000 labels of their 45 classes.
    """
    names, flags = split_words(argv, OWN)
    if names:
        raise InputError("The demo brings its own data. For yours, use `selfpretrain fit`.")
    print_summary(run_fit([str(glosses_file())], DEMO | flags))
