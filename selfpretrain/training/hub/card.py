"""Write a run's model card: its history, its scores, the code that reproduces them, and the Hub's metadata."""

from pathlib import Path
from typing import Any

import yaml
from huggingface_hub import EvalResult, ModelCard, ModelCardData

from selfpretrain.config.merge import Recipe
from selfpretrain.config.scripts import stage_of
from selfpretrain.errors import InputError
from selfpretrain.models.checkpoint_origin import outside_weights
from selfpretrain.models.licences import NOT_STATED, escape_markdown, licences_in, stated_licence
from selfpretrain.records import RESULT, read_stored
from selfpretrain.storage import id_and_commit
from selfpretrain.tasks import KINDS
from selfpretrain.training.hub import usage
from selfpretrain.training.hub.paths import LOCAL_PREFIX, Scrubber
from selfpretrain.training.runs.identity import text_name

FILE = "README.md"
PIPELINES = {"mlm": "fill-mask", "electra": "feature-extraction"}  # the pipeline tag for each pretraining objective
STOCK = "It loads with stock `transformers`."  # in a finetuned model's older card, it stands for `how_to_use`


def hub_id(name: str | None) -> str | None:
    """Return the Hub id in `name` without its commit, or None for a local path."""
    return id_and_commit(name)[0] if name and not Path(name).expanduser().exists() else None


def add_base_model(card: ModelCard, folder: Path, summary: dict[str, Any]) -> None:
    """Fill in `base_model` and `license` from the published models that the run descends from, unless they are set.

    `summary` is that of the fit around the run, and is empty for a run on its own.
    """
    origins = [*outside_weights(str(folder)), *summary.get("best", {}).get("outside_weights", [])]
    if not origins:
        return
    known = licences_in(summary.get("published", {}))
    start = (read_stored(folder / RESULT) or {}).get("start") or ""
    licences = set()
    for origin in origins:
        if origin in known:
            licences.add(known[origin].replace(NOT_STATED, "unknown"))
        elif id_and_commit(origin)[1]:  # only a Hub model has a commit
            licences.add(stated_licence(origin) or "unknown")
        elif Path(start).name == origin:  # a folder is recorded by its name alone
            licences.add(stated_licence(start) or "unknown")
        else:
            licences.add("unknown")
    on_hub = sorted({name for name, commit in map(id_and_commit, origins) if commit})
    data: Any = card.data
    data.base_model = data.base_model or (on_hub[0] if len(on_hub) == 1 else on_hub or None)
    data.license = data.license or (licences.pop() if len(licences) == 1 else sorted(licences))


def scores_in(result: dict[str, Any]) -> list[tuple[str, str, float]]:
    """Return the split, the metric's name and the value of each score."""
    return [(split, name, value) for split, values in result["metrics"].items() for name, value in values.items()]


def metadata(recipe: Recipe, result: dict[str, Any], title: str, folder: Path) -> ModelCardData:
    """Return the card's YAML front matter.

    The Hub wants the id of one of its data sets with each score, so scores on local files appear only in the text.
    """
    data, objective = recipe.data, result.get("objective")
    pipeline = PIPELINES[objective] if objective else KINDS[result["kind"]].pipeline
    dataset = None if objective and data.outside_size else hub_id(data.dataset_name)  # outside text is not the task's
    measured = [
        EvalResult(
            task_type=pipeline,
            dataset_type=dataset,
            dataset_name=dataset,
            metric_type=name,
            metric_value=round(value, 5),
            dataset_config=data.dataset_config_name,
            dataset_split=split,
        )
        for split, name, value in scores_in(result)
        if dataset and not getattr(data, f"{split}_file", None)
    ]
    has_widget = objective or usage.suits_pipeline(usage.task_info(folder))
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


def training_sentence(result: dict[str, Any], data: str) -> str:
    """Return the sentence that says what the model started from and was trained on."""
    start, objective = result["start"], result.get("objective")
    origin = escape_markdown(hub_id(start) or Path(start).name) if start else "random weights"
    if objective and not result["steps"]:
        return f"This is {origin}, scored by {objective.upper()} on the held-out text of {escape_markdown(data)}."
    if objective:
        work, amount = f"Pretrained with {objective.upper()} on the text of", f"{result['corpus_tokens']:,} tokens"
    else:
        work = "Finetuned on" if result["steps"] else "Scored on"
        counts = {split: sum(n.values()) if isinstance(n, dict) else n for split, n in result["rows"].items()}
        amount = ", ".join(f"{count:,} {split}" for split, count in counts.items()) + " rows"
    return f"{work} {escape_markdown(data)} ({amount}) for {result['steps']:,} steps, starting from {origin}."


def model_card(recipe: Recipe, result: dict[str, Any], folder: Path) -> str:
    """Return the text of a finished run's README.md."""
    data = text_name(recipe, stage_of(result["script"]))
    objective, scores = result.get("objective"), scores_in(result)
    model = Path(recipe.parts.get("model") or id_and_commit(result["start"] or "encoder")[0]).name.removesuffix(".yaml")
    title = f"{model}-{data}"
    stock = f"{STOCK} The generator is in `generator/`." if objective == "electra" else STOCK
    lines = [
        f"---\n{metadata(recipe, result, title, folder).to_yaml()}\n---\n",
        f"# {escape_markdown(title)}\n",
        training_sentence(result, data),
        stock if objective else usage.how_to_use(folder),
        f"\nTo repeat the run, give it the same data: `selfpretrain {result['script']} recipe.yaml`\n",
        *(["| Split | Metric | Value |", "|---|---|---|"] if scores else []),
        *(f"| {split} | {escape_markdown(name)} | {value:.4f} |" for split, name, value in scores),
        "\nHardware: {processes} x {device}, {precision}.".format(**result["hardware"]),
    ]
    return "\n".join(lines) + "\n"


def drop_local_datasets(card: ModelCard) -> None:
    """Remove the local files that older cards name where the Hub wants a data set's id."""
    data: Any = card.data
    listed = data.datasets or []
    datasets = [name for name in ([listed] if isinstance(listed, str) else listed) if LOCAL_PREFIX not in name]
    data.datasets = datasets or None
    data.eval_results = [score for score in data.eval_results or [] if score.dataset_type in datasets] or None


def card_for_hub(
    folder: Path, scrubber: Scrubber, name: str, revision: str | None, summary: dict[str, Any] | None = None
) -> str:
    """Return the folder's card, with the user's edits, as it should appear in the repository `name`.

    Local paths are removed, and its code loads the model from that repository. A fit passes its `summary`.
    """
    text = scrubber.text((folder / FILE).read_text(encoding="utf-8"))
    task = usage.task_info(folder)
    if task:
        text = text.replace(STOCK, usage.how_to_use(folder))
        text = usage.with_source(text, usage.source_on_hub(task, name, revision, beside_ensemble=bool(summary)))
    try:
        card = ModelCard(text)
    except (ValueError, yaml.YAMLError):
        raise InputError(f"{folder / FILE}: the metadata at its top is not valid.") from None
    drop_local_datasets(card)
    add_base_model(card, folder, summary or {})
    return card.content
