"""The report.html of a fit: one page with no scripts and no outside files."""

from pathlib import Path
from typing import Any

from selfpretrain.automl.reporting import figures
from selfpretrain.automl.reporting.verdict import model_origin, score_rows
from selfpretrain.data.task import TaskData
from selfpretrain.inference.reporting.report import render
from selfpretrain.models.licences import encoders_in
from selfpretrain.records import RESULT
from selfpretrain.storage import read_json
from selfpretrain.tasks.metrics.scored_split import Scored

TEMPLATE = Path(__file__).with_name("templates") / "fit.html.jinja"


def report_page(folder: Path, summary: dict[str, Any], task: TaskData, scored: dict[str, Scored]) -> str:
    """Return the page of a finished fit. `scored` has the test predictions of each arm and system."""
    # The arms with a learning rate are those that a script finetuned.
    runs = {name: arm["run"] for name, arm in summary["arms"].items() if "learning_rate" in arm}
    histories = {name: read_json(folder / run / RESULT)["history"] for name, run in runs.items()}
    pretraining = read_json(folder / "pretrain" / RESULT)["history"] if "self" in runs else []
    variables = {
        "title": f"A model for {summary['data']}",
        "whose": "the best system",
        "scores": score_rows(summary),
        "model_origin": model_origin(summary),
        "scores_figure": figures.scores_figure(summary),
        "curves_figure": runs and figures.curves_figure(pretraining, histories, summary["metric"]),
        "calibration": summary["best"]["calibration"],
        "model_error": (summary.get("model", {}).get("calibration") or {}).get("error"),
        "coverage": summary["best"]["coverage"],
        "encoders": encoders_in(summary.get("published", {})),
        "reading": [(Path(report.source).name, report) for report in task.reports],
    }
    return render(TEMPLATE, task, scored, summary | variables)
