"""Commands that read a user's file and train nothing."""

import json
import logging

from selfpretrain.errors import InputError
from selfpretrain.recipe.layers import split_words
from selfpretrain.recipe.request import pop_switch, requested_recipe

log = logging.getLogger(__name__)


def check(argv: list[str]) -> None:
    """selfpretrain check FILE|RECIPE [--test_file F] [--text COL ...] [--label COL] [--kind K] [--rows]

    Read the data as a run would. Print its rows, columns, labels, lengths, repeats and overlap, and every row
    that is skipped or repaired. --rows prints each example instead, one JSON object a line.
    Any key of a recipe's data section is a flag too, such as --delimiter, --header, --encoding or --sheet.
    """
    from selfpretrain.data.inspection import as_printed, describe_data, readings

    argv, rows = pop_switch(argv, "--rows")
    data = requested_recipe(*split_words(argv), check_trainer=False).data
    for options in data.tasks or [data]:
        if not rows:
            if data.tasks:
                print(f"== {options.name}")
            for line in describe_data(options):
                print(line)
            continue
        for _, reading, examples in readings(options):
            for example in examples:
                print(json.dumps(as_printed(str(reading.kind), example), ensure_ascii=False))
            for remark in (remark for report in reading.reports for remark in report.remarks(most=None)):
                log.warning("%s", remark)


def predict(argv: list[str]) -> None:
    """selfpretrain predict MODEL FILE [--output F] [--text COL ...] [--all_probabilities]

    Label FILE with MODEL: a run's folder, the folder that fit left, or a Hub id. Every row comes out, in order, with
    its own columns and with `prediction` and `probability` added. F ends in .csv, .tsv or .jsonl; without it the
    rows go to standard output. --all_probabilities adds a column for each class.
    """
    argv, every_class = pop_switch(argv, "--all_probabilities")
    names, flags = split_words(argv)
    if len(names) != 2:
        raise InputError("usage: selfpretrain predict MODEL FILE [--output F]")
    from selfpretrain.prediction.tables import predict_file

    output = flags.pop("output", None)
    if output is not None and not isinstance(output, str):
        raise InputError("--output takes one file name.")
    predict_file(names[0], names[1], output, flags, every_class)
