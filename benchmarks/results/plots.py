"""Draw the pictures of the README and docs/results.md from the stored tables."""

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from tables import FIVE_ARMS, PAGE, RECIPES, Row, grouped, load, score

from selfpretrain.automl.reporting.figures import COLOURS

IMAGES = PAGE.parent / "images"
ARM_COLOURS = COLOURS | {"wikisub": "#7fb3e8", "offshelf": COLOURS["against"]}
ARM_STYLES = {  # the label, the marker, the colour, and the shift within a task's row
    "self": ("Ours, after minutes on the task's text", "o", COLOURS["self"], -0.08),
    "tapt": ("BERT-tiny, further pretrained on that text", "D", COLOURS["tapt"], 0.16),
    "wikisub": ("Ours, after minutes on Wikipedia", "s", "#7fb3e8", 0.3),
    "random": ("Ours, not pretrained", "x", COLOURS["random"], 0.04),
}
LEADS = (-40, -20, -10, -5, -2, 0, 2, 5, 10)


def title_of(row: Row) -> str:
    """Return a panel's title: the data set and its number of labels."""
    return f"{row['data']}, {int(row['labels']):,} labels"


def five_arms_plot(rows: list[Row]) -> Figure:
    sets = grouped(rows, "data")
    figure = Figure(figsize=(9, 3.1), layout="constrained")
    axes = figure.subplots()
    for place, (arm, title) in enumerate(FIVE_ARMS.items()):
        places, scores = np.arange(len(sets)) + 0.18 * (place - 2), np.array([score(by_arm[arm]) for by_arm in sets])
        label = f"{title}\n{sets[0][arm]['size']}"
        bars = axes.bar(places, scores[:, 0], 0.165, yerr=scores[:, 1], color=ARM_COLOURS[arm], label=label)
        axes.bar_label(bars, fmt="%.1f", size=7.5, padding=1)
    axes.set_xticks(range(len(sets)), [by_arm["self"]["data"] for by_arm in sets])
    axes.set(ylim=(0, 100), ylabel="Test score, %")
    figure.legend(loc="outside upper center", ncols=len(FIVE_ARMS), frameon=False, fontsize=9)
    return figure


def equal_size_plot(rows: list[Row]) -> Figure:
    """Plot each arm's lead over BERT-tiny, with a row for each task. The axis is compressed past five points."""
    sets = grouped(rows, "data")
    figure = Figure(figsize=(9, 4.6), layout="constrained")
    axes = figure.subplots()
    published = np.array([score(by_arm["offshelf"])[0] for by_arm in sets])
    axes.axvline(0, color=COLOURS["against"], label="BERT-tiny, as published")
    for arm, (label, marker, colour, shift) in ARM_STYLES.items():
        if not any(arm in by_arm for by_arm in sets):
            continue
        means, deviations = np.array(
            [score(by_arm[arm]) if arm in by_arm else (None, None) for by_arm in sets], float
        ).T
        leads, places = means - published, np.arange(len(sets)) + shift
        axes.errorbar(leads, places, xerr=np.nan_to_num(deviations), fmt=marker, color=colour, label=label)
        if arm == "self":
            for lead, place in zip(leads, places, strict=True):
                axes.annotate(f"{lead:+.1f}", (lead, place), (0, 5), textcoords="offset points", ha="center", size=9)
    axes.set_xscale("symlog", linthresh=5, linscale=1.2)
    axes.set_xticks(LEADS, [f"{lead:+}" if lead else "0" for lead in LEADS])
    axes.minorticks_off()
    names = [f"{by_arm['self']['data']} ({base:.1f})" for by_arm, base in zip(sets, published, strict=True)]
    axes.set_yticks(range(len(sets)), names)
    axes.set(ylim=(len(sets) - 0.5, -0.8), xlabel="Test points ahead of BERT-tiny, whose own score is in parentheses")
    axes.axhline(len(sets) - 1.58, color="#d1d5db", linewidth=1)  # above the mean
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return figure


def paper_recipes_plot(rows: list[Row]) -> Figure:
    figure = Figure(figsize=(8, 3.3), layout="constrained")
    recipes = grouped(rows, "recipe", "steps")
    for by_steps, axes in zip(recipes, figure.subplots(1, len(recipes), sharey=True), strict=True):
        random = by_steps.pop("0")
        steps, scores = list(map(int, by_steps)), np.array(list(map(score, by_steps.values())))
        axes.errorbar(steps, scores[:, 0], scores[:, 1], fmt="o-", capsize=3, color=COLOURS["self"], label="Pretrained")
        mean, spread = score(random)
        axes.axhline(mean, color=COLOURS["random"], linestyle="--", label="Random weights")
        axes.axhspan(mean - spread, mean + spread, color=COLOURS["random"], alpha=0.2, linewidth=0)
        axes.set(
            title=f"{RECIPES[random['recipe']]}: {title_of(random)}", xlabel="Steps of pretraining", xlim=(0, None)
        )
        axes.set_xticks(steps, [f"{step:,}" for step in steps])
    figure.axes[0].set_ylabel("Test accuracy, %")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False)
    return figure


def transfer_plot(rows: list[Row]) -> Figure:
    *corpora, random = grouped(rows, "arm", "data")
    gains = np.array([[score(by_data[name])[0] - score(random[name])[0] for name in random] for by_data in corpora])
    figure = Figure(figsize=(6.8, 3.5), layout="constrained")
    axes, limit = figure.subplots(), abs(gains).max()
    picture = axes.imshow(gains, "RdBu", vmin=-limit, vmax=limit, aspect="auto")
    for (y, x), gain in np.ndenumerate(gains):
        text = "{:.1f} ± {:.1f}\n({:+.1f})".format(*score(list(corpora[y].values())[x]), gain)
        axes.text(x, y, text, ha="center", va="center", color="white" if abs(gain) > 0.55 * limit else "black")
    axes.set_xticks(range(len(random)), [title_of(row).replace(", ", "\n") for row in random.values()])
    axes.set_yticks(range(len(corpora)), list(random))
    axes.set(xlabel="Finetuned on", ylabel="Pretrained on", title="Test accuracy, %")
    figure.colorbar(picture, label="Points over random weights")
    return figure


PLOTS = {
    "equal_size": equal_size_plot,
    "five_arms": five_arms_plot,
    "transfer": transfer_plot,
    "paper_recipes": paper_recipes_plot,
}


def update_images() -> None:
    IMAGES.mkdir(exist_ok=True)
    for part, plot in PLOTS.items():
        if rows := load(part):
            with matplotlib.rc_context({"axes.spines.top": False, "axes.spines.right": False}):
                plot(rows).savefig(IMAGES / f"{part}.png", dpi=110, metadata={"Software": None})
