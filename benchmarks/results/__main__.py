"""Regenerate the tables and pictures of docs/results.md. If it is stopped, the same command resumes."""

import argparse
import sys
from pathlib import Path

from ablations import ablation, gist
from paper_recipes import paper_recipes
from papers import claims, equal_size, five_arms, multitask
from plots import update_images
from replication import all_labels, transfer
from sets import FILES
from tables import save, update_page
from upkeep import label_next, neighbours, wrong_labels

from selfpretrain.errors import InputError, exit_status

# The timed parts come first, because later parts share their runs and would start them on a warm cache.
TIMED = (ablation, wrong_labels, label_next, neighbours)
UNTIMED = (equal_size, five_arms, claims, multitask, gist, transfer, all_labels, paper_recipes)
PARTS = {part.__name__: part for part in (*TIMED, *UNTIMED)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default="data", help="the folder of data sets; see docs/results.md")
    parser.add_argument(
        "--only", nargs="*", choices=PARTS, default=list(PARTS), help="the parts to run; with none, only redraw"
    )
    options = parser.parse_args()
    files = [options.data / value for flags in FILES.values() for key, value in flags.items() if key.endswith("_file")]
    if options.only and (missing := [path for path in files if not path.is_file()]):
        raise InputError(f"{missing[0]}: no such file. Run `python benchmarks/fetch_data` first.")
    for name in options.only or [None]:
        if name:
            save(name, PARTS[name](options.data.resolve()))
        update_page()
        update_images()


if __name__ == "__main__":
    sys.exit(exit_status(main))
