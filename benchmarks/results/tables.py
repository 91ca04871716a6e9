"""Keep each part's rows as CSV, and show them as the tables of docs/results.md."""

import csv
import re
from collections.abc import Callable
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

TABLES, PAGE = Path(__file__).parent / "tables", Path(__file__).parents[2] / "docs" / "results.md"
Row = dict[str, Any]
ARMS = {"random": "Random", "tfidf": "TF-IDF", "wikisub": "WikiSub", "self": "Self"}
FIVE_ARMS = {"random": "Random", "wikisub": "WikiSub", "self": "Self", "offshelf": "Off the shelf", "tapt": "TAPT"}
TOOLS = {"published": "`fit --published auto`", "fit": "`fit`", "setfit": "SetFit", "autogluon": "AutoGluon"}
TOOLS |= {"model2vec": "model2vec", "fasttext": "fastText"}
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


def clock(seconds: str) -> str:
    """Format seconds as in `3m05s`."""
    return "{}m{:02}s".format(*divmod(round(float(seconds)), 60))


def fit_table(rows: list[Row]) -> list[list[str]]:
    cheap = {"tfidf": "TF-IDF", "crf": "CRF", "plain_reader": "Reader"}
    titles = {"random": "Random", "self": "Self", "best": "`fit`", "published": "With `--published auto`"}
    lines = [["Data", "Labels", "Metric", "Cheap arm", *titles.values(), "Its encoder", "The slower fit took"]]
    for row in rows:
        lines.append([row["data"], f"{int(row['labels']):,}", METRICS[row["metric"]]])
        lines[-1] += [f"{title} {float(row[name]):.1f}" for name, title in cheap.items() if row.get(name)]
        lines[-1] += [f"{float(row[name]):.1f}" for name in titles]
        lines[-1].append(row["encoder"].partition("@")[0].partition("/")[2])
        lines[-1].append(clock(max(row["seconds"], row["published_seconds"], key=float)))
    return lines


def budgets_table(rows: list[Row]) -> list[list[str]]:
    titles = {"best": "Best", "model": "`model/`", "self": "Self", "random": "Random", "tfidf": "TF-IDF"}
    lines = [["Data", "Labels", "Size", "Took", "Pretraining steps", *titles.values()]]
    for row in rows:
        lines.append([row["data"], f"{int(row['labels']):,}", f"`{row['size']}`", clock(row["seconds"])])
        lines[-1] += [f"{int(row['pretraining_steps']):,}", *(f"{float(row[name]):.1f}" for name in titles)]
    return lines


def arms_table(rows: list[Row]) -> list[list[str]]:
    lines = [["Data", "Labels", "Metric", *ARMS.values()]]
    for arms in grouped(rows, "data"):
        row = arms["self"]
        lines.append([row["data"], f"{int(row['labels']):,}", METRICS[row["metric"]]])
        lines[-1] += [shown(arms.get(arm)) for arm in ARMS]
    return lines


def timed_table(heading: str, keys: str) -> Callable[[list[Row]], list[list[str]]]:
    """Return a layout that has a score and a pretraining time for each data set."""

    def table(rows: list[Row]) -> list[list[str]]:
        sets = list(dict.fromkeys(row["data"] for row in rows))
        lines = [[heading, *(title for name in sets for title in (name, "Pretraining"))]]
        for by_set in grouped(rows, keys, "data"):
            lines.append([by_set[sets[0]]["arm"]])
            for name in sets:
                seconds = by_set[name]["pretraining_seconds"]
                lines[-1] += [shown(by_set[name]), clock(seconds) if seconds else ""]
        return lines

    return table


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


def rivals_table(rows: list[Row]) -> list[list[str]]:
    lines = [["Data", "Labels", "Budget", *TOOLS.values()]]
    for arms in grouped(rows, "data labels budget"):
        row = arms.get("published") or next(iter(arms.values()))
        lines.append([row["data"], f"{int(row['labels']):,}", row["budget"]])
        lines[-1] += [f"{shown(arms[arm])} in {arms[arm]['seconds']} s" if arm in arms else "" for arm in TOOLS]
    return lines


def finetuning_table(rows: list[Row]) -> list[list[str]]:
    lines = [["Data", "Stock score", "Ours", "Epochs, stock / ours", "Speed against stock", "Against stock, sorted"]]
    for row in rows:
        lines.append([row["data"], f"{float(row['stock_score']):.1f}", shown({"test": row["scores"]})])
        lines[-1].append(f"{row['stock_epochs']} / {row['epochs']}")
        lines[-1] += [f"{int(row[key]) / int(row['seconds']):.1f}×" for key in ("unsorted_seconds", "stock_seconds")]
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
    "rivals": rivals_table,
    "finetuning": finetuning_table,
    "fit": fit_table,
    "budgets": budgets_table,
    "all_labels": arms_table,
    "compute": timed_table("Settings", "arm pretraining_steps"),
    "ablation": timed_table("Without", "arm"),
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
