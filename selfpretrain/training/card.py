"""The model card. It holds settings and scores, and no row of data."""

import re
from pathlib import Path
from typing import Any

from huggingface_hub import EvalResult, ModelCardData

from selfpretrain.recipe.merge import Recipe
from selfpretrain.training.jobs import stage_of, text_name

PIPELINES = {
    "mlm": "fill-mask",
    "electra": "feature-extraction",
    "ner": "token-classification",
    "qa": "question-answering",
    "choice": "multiple-choice",
}


def as_text(name: str) -> str:
    return re.sub(r"[^\w .-]", lambda mark: f"&#{ord(mark[0])};", name)


def model_card(recipe: Recipe, result: dict[str, Any]) -> str:
    data, start, objective = text_name(recipe, stage_of(result["script"])), result["start"], result.get("objective")
    dataset = None if objective and recipe.data.outside_size else recipe.data.dataset_name
    from_hub = start and not Path(start).exists()
    title = f"{Path(recipe.parts.get('model') or start or 'encoder').name.removesuffix('.yaml')}-{data}"
    pipeline = PIPELINES.get(objective or result["kind"], "text-classification")
    scores = [(role, name, value) for role, values in result["metrics"].items() for name, value in values.items()]
    measured = [
        EvalResult(pipeline, recipe.data.dataset_name or data, data, name, round(value, 5), dataset_split=role)
        for role, name, value in scores
    ]
    metadata = ModelCardData(
        model_name=title,
        library_name="transformers",
        pipeline_tag=pipeline,
        tags=["selfpretrain"],
        base_model=start if from_hub else None,
        datasets=[dataset] if dataset else None,
        eval_results=measured or None,
    )
    origin = as_text(start if from_hub else Path(start).name) if start else "random weights"
    work = (
        f"Pretrained with {objective.upper()} on the text of"
        if objective
        else "Finetuned on"
        if result["steps"]
        else "Scored on"
    )
    counts = {role: sum(n.values()) if isinstance(n, dict) else n for role, n in result["rows"].items()}
    rows = ", ".join(f"{count:,} {role}" for role, count in counts.items()) + " rows"
    amount = f"{result['corpus_tokens']:,} tokens" if objective else rows
    lines = [
        f"---\n{metadata.to_yaml()}\n---\n",
        f"# {as_text(title)}\n",
        f"{work} {as_text(data)} ({amount}) for {result['steps']:,} steps, starting from {origin}.",
        "It loads with stock `transformers`." + " The generator is in `generator/`." * (objective == "electra"),
        f"\nTo repeat the run: `selfpretrain {result['script']} recipe.yaml`\n",
        *(["| Split | Metric | Value |", "|---|---|---|"] if scores else []),
        *(f"| {role} | {as_text(name)} | {value:.4f} |" for role, name, value in scores),
        "\nHardware: {processes} x {device}, {precision}.".format(**result["hardware"]),
    ]
    return "\n".join(lines) + "\n"
