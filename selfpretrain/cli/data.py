"""`selfpretrain check`, and the help on the flags that say how a file is read."""

import json
import logging

from selfpretrain.cli.parser import Parser
from selfpretrain.config.flags import pop_switch, split_words
from selfpretrain.config.request import requested_recipe

log = logging.getLogger(__name__)

TEXT_FLAG = {"--text COL ...": "the text columns, by name, by number from 1, or by a path such as data.text"}
LABEL_FLAG = {"--label COL": "the label column"}
RENAME_FLAG = {"--rename OLD=NEW ...": "rename classes, or merge them under one name"}
DATA_FLAGS = {
    **TEXT_FLAG,
    **LABEL_FLAG,
    "--kind KIND": "classification, multilabel, regression, ner, qa or choice",
    **RENAME_FLAG,
    "--encoding NAME": "the file's encoding, such as cp1250",
    "--delimiter CHARACTER": "what separates the columns",
    "--header true|false": "whether the first line names the columns",
    "--sheet NAME": "the sheet of a workbook",
    "--label_delimiter CHARACTER": "what separates the labels of a row that has several",
    "--exact_labels": "keep apart classes that differ only in case or spacing",
    "--missing_labels absent|unknown": "whether a row with an empty list of labels has none, or was never annotated",
}
DATA_FLAGS_TITLE = "reading the file, where that is not obvious"


def check(argv: list[str]) -> None:
    parser = Parser(
        "check",
        "FILE...|RECIPE [--flag value ...]",
        "Read the data as a run would, and train nothing. Print its rows, columns, labels, lengths and duplicates, "
        "the overlap between its splits, and the rows that are skipped or repaired.",
        epilog="Any other data key of a recipe is a flag too. See docs/data.md.",
    )
    parser.list_flags(
        "what to show",
        {
            "--test_file FILE": "also read this file, and count its rows that repeat training rows",
            "--rows": "print each example as a line of JSON instead, and list every skipped or repaired row",
        },
    )
    parser.list_flags(DATA_FLAGS_TITLE, DATA_FLAGS)
    parser.show_help_if_asked(argv)
    from selfpretrain.data.inspection import as_printed, describe_data, readings

    names, flags = split_words(argv, {"rows": bool}, check_trainer=False)
    prints_rows = pop_switch(flags, "rows")
    data = requested_recipe(names, flags, check_trainer=False).data
    for options in data.tasks or [data]:
        if not prints_rows:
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
