"""Keep each part's rows as CSV, and show them as the tables of docs/results.md."""

import csv
import re
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

TABLES, PAGE = Path(__file__).parent / "tables", Path(__file__).parents[2] / "docs" / "results.md"
Row = dict[str, Any]
ARMS = {"random": "Random", "tfidf": "TF-IDF", "wikisub": "WikiSub", "self": "Self"}
FIVE_ARMS = {"random": "Random", "wikisub": "WikiSub", "self": "Self", "offshelf": "Off the shelf", "tapt": "TAPT"}
RECIPES = {"electra": "ELECTRA", "roberta": "RoBERTa"}
METRICS = {"accuracy": "Accuracy", "micro_auc": "Micro-AUC", "f1": "F1", "pearson": "Pearson"}


def save(part: str, rows: list[Row]) -> None:
    TABLES.mkdir(exist_ok=True)
    with (TABLES / f"{part}.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, dict.fromkeys(key for row in rows for key in row), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def load(part: str) -> list[Row]:
    path = TABLES / f"{part}.csv"
    return list(csv.DictReader(path.read_text().splitlines())) if path.is_file() else []


def grouped(rows: list[Row], keys: str, inner: str = "arm") -> list[dict[str, Row]]:
    """Group rows by the columns that `keys` names, and index each group by the column `inner`."""
    groups: dict[tuple[str, ...], dict[str, Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row[key] for key in keys.split()), {})[row[inner]] = row
    return list(groups.values())


def score(row: Row) -> tuple[float, float | None]:
    """Return the mean and standard deviation of a row's test scores, one for each seed."""
    scores = list(map(float, row["test"].split()))
    return fmean(scores), stdev(scores) if len(scores) > 1 else None


def shown(row: Row | None) -> str:
    """Format a row's score as `mean ± standard deviation`."""
    mean, spread = score(row) if row else (None, None)
    return "" if mean is None else f"{mean:.1f}" if spread is None else f"{mean:.1f} ± {spread:.1f}"


def arms_table(rows: list[Row]) -> list[list[str]]:
    lines = [["Data", "Labels", "Metric", *ARMS.values()]]
    for arms in grouped(rows, "data"):
        row = arms["self"]
        lines.append([row["data"], f"{int(row['labels']):,}", METRICS[row["metric"]]])
        lines[-1] += [shown(arms.get(arm)) for arm in ARMS]
    return lines


def ablation_table(rows: list[Row]) -> list[list[str]]:
    whole, *_ = by_arm = grouped(rows, "arm", "data")
    lines = [["Without", *whole, "Pretraining time"]]
    for by_set in by_arm:
        times = [
            float(by_set[name]["pretraining_seconds"]) / float(whole[name]["pretraining_seconds"]) for name in whole
        ]
        lines.append([next(iter(by_set.values()))["arm"], *map(shown, by_set.values()), f"{fmean(times):.1f}×"])
    return lines


def gist_table(rows: list[Row]) -> list[list[str]]:
    by_arm = grouped(rows, "arm", "data")
    lines = [["Gist", *by_arm[0]]]
    return lines + [[next(iter(by_data.values()))["arm"], *map(shown, by_data.values())] for by_data in by_arm]


def five_arms_table(rows: list[Row]) -> list[list[str]]:
    lines = [["Data", "Metric", *FIVE_ARMS.values(), "Benefit %"]]
    for arms in grouped(rows, "data"):
        lines.append([arms["self"]["data"], METRICS.get(arms["self"]["metric"], "")])
        lines[-1] += [shown(arms[arm]) for arm in FIVE_ARMS]
        lines[-1].append(f"{score(arms['benefit %'])[0]:.0f}" if arms.get("benefit %", {}).get("test") else "")
    return lines


def equal_size_table(rows: list[Row]) -> list[list[str]]:
    titles = FIVE_ARMS | {"offshelf": "BERT-tiny"}
    arms = [arm for arm in titles if any(row["arm"] == arm for row in rows)]
    lines = [["Data", "Metric", *(titles[arm] for arm in arms), "Self minus BERT-tiny"]]
    for by_arm in grouped(rows, "data"):
        lines.append([by_arm["self"]["data"], METRICS.get(by_arm["self"]["metric"], "")])
        lines[-1] += [shown(by_arm.get(arm)) or "not run" for arm in arms]
        lines[-1].append(f"{score(by_arm['self'])[0] - score(by_arm['offshelf'])[0]:+.1f}")
    return lines


def with_interval(value: float, row: Row) -> str:
    return f"{value:+.1f} ({float(row['low']):+.1f} to {float(row['high']):+.1f})"


def claims_table(rows: list[Row]) -> list[list[str]]:
    lines = [["Claim", "The paper's", "Ours (95% interval)", "Here it"]]
    for row in rows:
        lines.append(
            [row["claim"], f"{float(row['paper']):+.1f}", with_interval(float(row["ours"]), row), row["outcome"]]
        )
    return lines


def multitask_table(rows: list[Row]) -> list[list[str]]:
    titles = {"sst5": "SST-5 accuracy", "quora": "Quora accuracy", "sts": "STS Pearson", "mean": "Mean"}
    lines = [["BERT-base", "As published", "Further pretrained on all three", "Difference (95% interval)"]]
    for row in rows:
        before, after = float(row["offshelf"]), float(row["tapt"])
        lines.append([titles[row["task"]], f"{before:.1f}", f"{after:.1f}", with_interval(after - before, row)])
    return lines


def paper_recipes_table(rows: list[Row]) -> list[list[str]]:
    lines = [["Recipe", "Pretraining steps", "Finetuning rate", "Accuracy", "Over random"]]
    for by_steps in grouped(rows, "recipe", "steps"):
        for steps, row in by_steps.items():
            gain = "" if steps == "0" else f"{score(row)[0] - score(by_steps['0'])[0]:+.1f}"
            lines.append([RECIPES[row["recipe"]], f"{int(steps):,}", row["chosen"].partition("=")[2], shown(row), gain])
    return lines


def wrong_labels_table(rows: list[Row]) -> list[list[str]]:
    lines = [["First rows of `review`", "Flipped among them", "Share of the flipped rows found"]]
    for row in rows:
        listed, flipped, every = (int(row[key]) for key in ("listed", "flipped", "all_flipped"))
        lines.append([f"{listed:,}", f"{flipped / listed:.1%}", f"{flipped / every:.1%}"])
    return lines


def label_next_table(rows: list[Row]) -> list[list[str]]:
    titles = {"first": "1,000 random rows", "random": "And 500 more at random", "review": "And 500 that `review` named"}
    return [["Labelled", "Accuracy"], *([titles[row["arm"]], shown(row)] for row in rows)]


def neighbours_table(rows: list[Row]) -> list[list[str]]:
    titles = {"tfidf": "TF-IDF", "pretrained": "`pretrain/`", "finetuned": "`model/`", "encoder": "all-MiniLM-L6-v2"}
    lines = [["Data", *titles.values()]]
    return lines + [
        [by_arm["tfidf"]["data"], *(shown(by_arm[arm]) for arm in titles)] for by_arm in grouped(rows, "data")
    ]


LAYOUTS = {
    "equal_size": equal_size_table,
    "five_arms": five_arms_table,
    "claims": claims_table,
    "wrong_labels": wrong_labels_table,
    "label_next": label_next_table,
    "neighbours": neighbours_table,
    "paper_recipes": paper_recipes_table,
    "all_labels": arms_table,
    "ablation": ablation_table,
    "gist": gist_table,
    "multitask": multitask_table,
}


def update_page() -> None:
    """Rewrite the tables of docs/results.md. Each stands between two HTML comments that name its part."""
    page = PAGE.read_text()
    for part, layout in LAYOUTS.items():
        if rows := load(part):
            header, *lines = ("| " + " | ".join(cells) + " |" for cells in layout(rows))
            table = "\n".join([header, "|---" + "|--:" * (header.count("|") - 2) + "|", *lines])
            page = re.sub(rf"(<!-- {part} -->).*?(<!-- /{part} -->)", rf"\1\n\n{table}\n\n\2", page, flags=re.S)
    PAGE.write_text(page)
