"""Find the licences of published encoders, and credit them on model cards and in reports."""

import re
from typing import Any

import yaml
from huggingface_hub import ModelCard

from selfpretrain.models.files import model_file

NOT_STATED = "not stated"


def escape_markdown(name: str) -> str:
    """Escape a name, so that Markdown and HTML show it literally."""
    return re.sub(r"[^\w .-]", lambda match: f"&#{ord(match[0])};", name)


def stated_licence(name: str) -> str | None:
    """Return the licence on the card of a Hub model or a folder, if that can be read."""
    try:
        file = model_file(name, "README.md")
        licence = file and ModelCard.load(file, ignore_metadata_errors=True).data.get("license")
    except (ValueError, yaml.YAMLError):
        return None
    if not licence:
        return None
    return str(licence[0] if isinstance(licence, list) else licence)


def encoders_in(published: dict[str, Any]) -> list[dict[str, Any]]:
    """Return every encoder that the `published` entry of a fit's summary describes: itself and its `others`."""
    return [published, *published.get("others", [])] if published else []


def licences_in(published: dict[str, Any]) -> dict[str, str]:
    """Return the licence of each of those encoders, by its name."""
    return {encoder["name"]: encoder["licence"] for encoder in encoders_in(published)}


def credit(outside_weights: list[str], published: dict[str, Any]) -> str:
    """Return the sentence that credits the published models inside a model, or "" if there are none.

    `published` is the entry of a fit's summary, which knows the licences of that fit's own encoders only.
    """
    licences = {name: f" (licence: {escape_markdown(licence)})" for name, licence in licences_in(published).items()}
    names = [escape_markdown(name) + licences.get(name, "") for name in outside_weights]
    return f"It holds outside weights, whose terms apply: {', '.join(names)}." if names else ""
