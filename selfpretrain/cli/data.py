"""The command that reads a user's file and trains nothing."""

import json
import logging

from selfpretrain.config.flags import pop_switch, split_words
from selfpretrain.config.request import requested_recipe

log = logging.getLogger(__name__)


def check(argv: list[str]) -> None:
    """selfpretrain check FILE|RECIPE [--test_file F] [--text COL ...] [--label COL] [--kind K] [--rows]

    Read the data as a run would. Print its rows, columns, labels, lengths, repeats and overlap, and the rows
    that are skipped or repaired. --rows prints each example instead, one JSON object a line, and lists all such rows.
    Any key of a recipe's data section is a flag too, such as --delimiter, --header, --encoding or --sheet.
    """
    from selfpretrain.data.inspection import as_printed, describe_data, readings

    names, flags = split_words(argv, {"rows": bool}, check_trainer=False)
    rows = pop_switch(flags, "rows")
    data = requested_recipe(names, flags, check_trainer=False).data
    for options in data.tasks or [data]:
        if not rows:
            if data.tasks:
                print(f"== {options.name}")
            for line in describe_data(options):
                print(line)
            continue
        for _, reading, examples in readings(options):
            for example in examples:
                print(json.dumps(as_printed(reading.kind or "text", example), ensure_ascii=False))
            for remark in (remark for report in reading.reports for remark in report.remarks(most=None)):
                log.warning("%s", remark)
