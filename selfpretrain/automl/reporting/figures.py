"""The figures of a fit's report, as data URLs. Users' labels stay out of them, and in escaped tables."""

from typing import Any

from matplotlib.figure import Figure

from selfpretrain.automl.reporting.verdict import TITLES, score_rows
from selfpretrain.inference.reporting.figures import BLUE, data_url

PRETRAINING_LOSSES = ("generator_loss", "discriminator_loss", "masked_loss", "gist_loss")
COLOURS = {"self": BLUE, "random": "#c2570c", "tfidf": "#4b5563", "against": "#15803d"}
COLOURS |= {"best": "#111827", "model": "#7e22ce", "crf": "#4b5563", "reader": "#0e7490", "plain_reader": "#a16207"}
COLOURS |= {"tapt": "#be185d", "offshelf": "#4d7c0f", "own": "#1e3a8a", "related": "#0f766e"}


def scores_figure(summary: dict[str, Any]) -> str:
    """Plot the test score of each arm and system, with its 95% interval."""
    arms = score_rows(summary)
    figure = Figure(figsize=(9, 0.7 + 0.35 * len(arms)), layout="constrained")
    axes = figure.subplots()
    for place, (name, (_, arm)) in enumerate(arms.items()):
        axes.plot([100 * end for end in arm["interval"]], [place] * 2, color=COLOURS.get(name, "grey"), linewidth=2)
        axes.plot(100 * arm["score"], place, "o", color=COLOURS.get(name, "grey"))
    axes.set_yticks(range(len(arms)), [title for title, _ in arms.values()])
    axes.set(ylim=(len(arms) - 0.5, -0.5), xlabel=f"Test {summary['metric']}, with its 95% interval")
    return data_url(figure)


def curve(axes: Any, history: list[dict[str, float]], key: str, label: str, colour: str, style: str = "-") -> None:
    """Plot one key of a Trainer's log history against the step, if it was logged."""
    if points := [(entry["step"], entry[key]) for entry in history if key in entry]:
        axes.plot(*zip(*points, strict=True), style, color=colour, label=label, markersize=4)


def curves_figure(pretraining: list[dict[str, float]], histories: dict[str, Any], metric: str) -> str:
    """Plot the losses of the pretraining, and each arm's finetuning loss and validation score."""
    losses = [key for key in PRETRAINING_LOSSES if any(key in entry for entry in pretraining)]
    if pretraining and not losses:
        losses = ["loss"]
    finetuning = {"loss": "training loss"}
    if any(sum(f"eval_{metric}" in entry for entry in history) > 1 for history in histories.values()):
        finetuning[f"eval_{metric}"] = f"validation {metric}"
    titles = list(finetuning.values())
    rows = [[names[0], names[-1]] for names in (losses, titles) if names]  # a lone panel spans both columns
    figure = Figure(figsize=(9, 2.7 * len(rows)), layout="constrained")
    panels = figure.subplot_mosaic(rows)  # type: ignore[arg-type]
    for key in losses:
        curve(panels[key], pretraining, key, "training", COLOURS["self"])
        curve(panels[key], pretraining, f"eval_{key}", "held out", "black", "o")
        panels[key].set_title(f"Pretraining: {key.replace('_', ' ')}")
    for key, title in finetuning.items():
        for name, history in histories.items():
            style = ".-" if key == "loss" else "o-"
            curve(panels[title], history, key, TITLES.get(name, name), COLOURS.get(name, "grey"), style)
        panels[title].set_title(f"Finetuning: {title}")
    for axes in panels.values():
        axes.set_xlabel("step")
        if axes.lines:
            axes.legend(edgecolor="none")
    return data_url(figure)
