"""The model card. It shows the code that gives its scores, and its metadata follows the Hub's specification."""

from pathlib import Path
from typing import Any

import yaml
from huggingface_hub import EvalResult, ModelCard, ModelCardData

from selfpretrain.config.merge import Recipe
from selfpretrain.config.scripts import stage_of
from selfpretrain.errors import InputError
from selfpretrain.models.checkpoint_origin import outside_weights
from selfpretrain.models.licences import NOT_STATED, as_text, licences_in, stated_licence
from selfpretrain.records import RESULT, read_stored
from selfpretrain.storage import id_and_commit
from selfpretrain.tasks import KINDS
from selfpretrain.training.hub import usage
from selfpretrain.training.hub.paths import MARK, Scrubber
from selfpretrain.training.runs.jobs import text_name

FILE = "README.md"
PIPELINES = {"mlm": "fill-mask", "electra": "feature-extraction"}
STOCK = "It loads with stock `transformers`."  # all that older cards say about using a model


def hub_id(name: str | None) -> str | None:
    return id_and_commit(name)[0] if name and not Path(name).expanduser().exists() else None


def name_outside_weights(card: ModelCard, folder: Path, summary: dict[str, Any]) -> None:
    """Fill in `base_model` and `license`, unless the user has. `summary` is that of the fit around the run, if any."""
    origins = [*outside_weights(str(folder)), *summary.get("best", {}).get("outside_weights", [])]
    if not origins:
        return
    known, start = licences_in(summary.get("published", {})), (read_stored(folder / RESULT) or {}).get("start") or ""
    licences = set()
    for origin in origins:
        if origin in known:
            licences.add(known[origin].replace(NOT_STATED, "unknown"))
        else:  # a folder is recorded by its name alone
            source = origin if id_and_commit(origin)[1] else start if Path(start).name == origin else None
            licences.add((source and stated_licence(source)) or "unknown")
    on_hub = sorted({name for name, commit in map(id_and_commit, origins) if commit})
    data: Any = card.data
    data.base_model = data.base_model or (on_hub[0] if len(on_hub) == 1 else on_hub or None)
    data.license = data.license or (licences.pop() if len(licences) == 1 else sorted(licences))


def scores_in(result: dict[str, Any]) -> list[tuple[str, str, float]]:
    return [(role, name, value) for role, values in result["metrics"].items() for name, value in values.items()]


def metadata(recipe: Recipe, result: dict[str, Any], title: str, folder: Path) -> ModelCardData:
    """The specification wants a Hub data set's id with each score. Scores on local files are in the text alone."""
    data, objective = recipe.data, result.get("objective")
    pipeline = PIPELINES[objective] if objective else KINDS[result["kind"]].pipeline
    dataset = None if objective and data.outside_size else hub_id(data.dataset_name)
    measured = [
        EvalResult(
            pipeline,
            dataset,
            dataset,
            name,
            round(value, 5),
            dataset_config=data.dataset_config_name,
            dataset_split=role,
        )
        for role, name, value in scores_in(result)
        if dataset and not getattr(data, f"{role}_file", None)
    ]
    has_widget = objective or usage.suits_pipeline(usage.reading_of(folder))
    return ModelCardData(
        model_name=title,
        library_name="transformers",
        pipeline_tag=pipeline,
        tags=["selfpretrain"],
        base_model=hub_id(result["start"]),
        datasets=[dataset] if dataset else None,
        eval_results=measured or None,
        inference=None if has_widget else False,  # the Hub's widget runs pipeline()
    )


def history(result: dict[str, Any], data: str) -> str:
    start, objective = result["start"], result.get("objective")
    origin = as_text(hub_id(start) or Path(start).name) if start else "random weights"
    if objective and not result["steps"]:
        return f"This is {origin}, scored by {objective.upper()} on the held-out text of {as_text(data)}."
    if objective:
        work, amount = f"Pretrained with {objective.upper()} on the text of", f"{result['corpus_tokens']:,} tokens"
    else:
        work = "Finetuned on" if result["steps"] else "Scored on"
        counts = {role: sum(n.values()) if isinstance(n, dict) else n for role, n in result["rows"].items()}
        amount = ", ".join(f"{count:,} {role}" for role, count in counts.items()) + " rows"
    return f"{work} {as_text(data)} ({amount}) for {result['steps']:,} steps, starting from {origin}."


def model_card(recipe: Recipe, result: dict[str, Any], folder: Path) -> str:
    data, objective, scores = text_name(recipe, stage_of(result["script"])), result.get("objective"), scores_in(result)
    model = Path(recipe.parts.get("model") or id_and_commit(result["start"] or "encoder")[0]).name.removesuffix(".yaml")
    title = f"{model}-{data}"
    stock = STOCK + " The generator is in `generator/`." * (objective == "electra")
    lines = [
        f"---\n{metadata(recipe, result, title, folder).to_yaml()}\n---\n",
        f"# {as_text(title)}\n",
        history(result, data),
        stock if objective else usage.how_to_use(folder),
        f"\nTo repeat the run, give it the same data: `selfpretrain {result['script']} recipe.yaml`\n",
        *(["| Split | Metric | Value |", "|---|---|---|"] if scores else []),
        *(f"| {role} | {as_text(name)} | {value:.4f} |" for role, name, value in scores),
        "\nHardware: {processes} x {device}, {precision}.".format(**result["hardware"]),
    ]
    return "\n".join(lines) + "\n"


def without_local_data(card: ModelCard) -> None:
    """Older cards name a local file or folder where the Hub wants a data set's id."""
    data: Any = card.data
    listed = data.datasets or []
    datasets = [name for name in ([listed] if isinstance(listed, str) else listed) if MARK not in name]
    data.datasets = datasets or None
    data.eval_results = [score for score in data.eval_results or [] if score.dataset_type in datasets] or None


def card_for_hub(
    folder: Path, scrubber: Scrubber, name: str, revision: str | None, summary: dict[str, Any] | None = None
) -> str:
    """The folder's card, with any edits. Its code is pointed at the repository. A fit gives its `summary`."""
    text = scrubber.text((folder / FILE).read_text(encoding="utf-8"))
    reading = usage.reading_of(folder)
    if reading:
        text = text.replace(STOCK, usage.how_to_use(folder))
        text = usage.pointed_at(text, usage.source_on_hub(reading, name, revision, beside_blend=bool(summary)))
    try:
        card = ModelCard(text)
    except (ValueError, yaml.YAMLError):
        raise InputError(f"{folder / FILE}: the metadata at its top is not valid.") from None
    without_local_data(card)
    name_outside_weights(card, folder, summary or {})
    return card.content
