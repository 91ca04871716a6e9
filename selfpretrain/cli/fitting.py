"""`selfpretrain fit`, and `selfpretrain demo`, which is a fit on WordNet."""

from typing import Any

from selfpretrain.automl.deadline import Deadline
from selfpretrain.cli.data import DATA_FLAGS, DATA_FLAGS_TITLE
from selfpretrain.cli.parser import Parser
from selfpretrain.config.flags import split_words
from selfpretrain.data.corpus.wordnet import glosses_file
from selfpretrain.errors import InputError
from selfpretrain.training.runs.stopping import stopped_by_sigterm

DEMO = {"budget": "4m", "test_size": 5000, "max_train_samples": 2000, "output_dir": "runs/demo"}
COMMAND_FLAGS = {"budget": str, "scripts": str, "overwrite": bool, "plan": bool}  # those that are not recipe keys
FIT_HELP = {
    "time and output": {
        "--budget TIME": "the time for reading, training and validation, such as 90s or 1h30m (default: 10m)",
        "--plan": "print the steps and their seconds, and train nothing",
        "--output_dir DIR": "the folder to leave; by default, a new one under runs/",
        "--overwrite": "also replace a report or summary in that folder that you have changed",
    },
    "what to learn from, and what to aim at": {
        "--metric NAME": "the metric that every choice serves, such as macro_f1",
        "--features COL ...": "columns of numbers, categories or dates to read beside the text",
        "--weight COL": "a column that says how much each row counts in training",
        "--classes NAME ...|FILE": "start from the classes' names, with few labels or none; needs --published",
    },
    "training, validation and test rows": {
        "--test_file FILE": "the test rows; by default, a fifth of the rows is held out, and at most 10,000",
        "--validation_file FILE": "the rows on which all choices are made; by default, held out too",
        "--group COL": "keep the rows of one customer or document on one side of the split",
        "--time COL": "validate and test on the latest rows; --day_first true|false settles unclear dates",
        "--unlabeled FILE ...": "more text to pretrain on",
        "--max_train_samples N": "use only this many labels; pretraining still sees all the text",
    },
    DATA_FLAGS_TITLE: DATA_FLAGS,
    "other models to build on or compare with": {
        "--published auto|HUB_ID|FOLDER": "let a published encoder into the blend; auto chooses one",
        "--pretrained FOLDER|HUB_ID": "reuse the encoder of an earlier fit or pretraining run, and skip pretraining",
        "--against HUB_ID": "also finetune this model for comparison, outside the budget and the blend",
    },
    "what is trained (fit chooses whatever you leave unset)": {
        "--own_networks true|false": "whether to train networks from random weights; false needs --published",
        "--published_finetunes false": "only apply the published encoder as it is",
        "--tapt_steps N": "further pretrain the published encoder on your text for N steps",
        "--extra_seeds N": "how many more seeds of the best network to train; 0 for none",
        "--student_rows N": "how many texts the blend labels for a student to learn from; 0 for no student",
        "--reader_steps N": "the training steps of the BiLSTM for entities and questions; 0 for none",
        "--class_weights": "weigh all classes equally, however rare they are",
        "--windows": "read a long text in overlapping windows, instead of truncating it",
    },
    "hardware and logging, for every network": {
        "--device cpu|cuda|mps": "where to train; by default, the GPU if there is one",
        "--threads N": "the CPU threads to use",
        "--bf16": "train in bfloat16 mixed precision",
        "--fp16": "train in float16 mixed precision",
        "--dataloader_num_workers N": "the processes that prepare batches",
        "--report_to NAME": "where Trainer logs, such as tensorboard",
    },
    "your own edits of the training scripts": {
        "--scripts DIR": "use the run_*.py in this folder, and any recipes/fit.yaml there",
        "--pretrain.objective electra|mlm": "which pretraining script runs",
        "--pretrain.extra.KEY VALUE": "set a flag that you added to that script",
    },
}


def fit_and_print(names: list[str], flags: dict[str, Any]) -> None:
    """Run a fit and print its summary, or with --plan its steps."""
    budget = Deadline()  # started before the slow imports, which count towards the budget
    from selfpretrain.automl.fit import run_fit
    from selfpretrain.training.runs.hardware import tune_allocator

    if str(flags.get("tune_allocator")).lower() != "false":  # this process runs networks too, to predict
        tune_allocator()
    with stopped_by_sigterm():
        summary = run_fit(names, flags, budget)
    if "text" in summary:  # a plan, or a model from the classes' names, says itself what to print
        print(summary["text"])
        return
    from selfpretrain.automl.reporting.verdict import summary_text

    print(f"\n{summary_text(summary)}")


def fit(argv: list[str]) -> None:
    parser = Parser(
        "fit",
        "FILE...|RECIPE [--flag value ...]",
        "Train the best model that a time budget allows. It pretrains and finetunes an encoder on the file, blends it "
        "with linear models, and says whether pretraining helped. It leaves a folder for `predict`, with model/, "
        "report.html and summary.json. If it is stopped, the same command resumes.",
        epilog="Any other recipe key is a flag too. --pretrain.KEY and --finetune.KEY name a stage, and a key that "
        "names none goes to finetuning. See docs/fit.md and docs/recipes.md.",
    )
    for title, explanations in FIT_HELP.items():
        parser.list_flags(title, explanations)
    parser.show_help_if_asked(argv)
    fit_and_print(*split_words(argv, COMMAND_FLAGS))


def demo(argv: list[str]) -> None:
    Parser(
        "demo",
        f"[--budget {DEMO['budget']}] [--output_dir {DEMO['output_dir']}]",
        "Run `fit` on the definitions of WordNet 3.0 (Princeton University), with 2,000 labels of their 45 classes.",
        epilog="It takes the flags of `selfpretrain fit`.",
    ).show_help_if_asked(argv)
    names, flags = split_words(argv, COMMAND_FLAGS)
    if names:
        raise InputError("The demo brings its own data. For yours, use `selfpretrain fit`.")
    fit_and_print([str(glosses_file())], DEMO | flags)
