"""The figures that the reports of `fit` and `evaluate` share. They show no class name: only escaped tables do."""

import base64
import io

from matplotlib.figure import Figure

BLUE = "#0b6bcb"


def data_url(figure: Figure) -> str:
    """Return a figure as an SVG data URL, so that the page needs no other file."""
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()


def scatter_figure(truth: list[float], predicted: list[float]) -> str:
    """Plot a regression's predictions against its labels."""
    figure = Figure(figsize=(4.5, 4.2), layout="constrained")
    axes = figure.subplots()
    axes.plot(truth[:2000], predicted[:2000], ".", alpha=0.3, color=BLUE)
    axes.axline((truth[0], truth[0]), slope=1, color="black", linewidth=0.7)
    axes.set(xlabel="Label", ylabel="Prediction")
    return data_url(figure)
