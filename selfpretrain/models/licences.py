"""Find the licences of published encoders, and credit them on model cards and in reports."""

import re
from typing import Any

import yaml
from huggingface_hub import ModelCard

from selfpretrain.models.loading import model_file

NOT_STATED = "not stated"


def as_text(name: str) -> str:
    return re.sub(r"[^\w .-]", lambda mark: f"&#{ord(mark[0])};", name)


def stated_licence(name: str) -> str | None:
    """Return the licence on the card of a Hub model or a folder, if that can be read."""
    try:
        file = model_file(name, "README.md")
        licence = file and ModelCard.load(file, ignore_metadata_errors=True).data.get("license")
    except (ValueError, yaml.YAMLError):
        return None
    return str(licence[0] if isinstance(licence, list) else licence) if licence else None


def encoders_in(published: dict[str, Any]) -> list[dict[str, Any]]:
    """Return every encoder that the `published` of a fit's summary describes."""
    return [published, *published.get("others", [])] if published else []


def licences_in(published: dict[str, Any]) -> dict[str, str]:
    return {own["name"]: own["licence"] for own in encoders_in(published)}


def credit(outside_weights: list[str], published: dict[str, Any]) -> str:
    """`published` is that of a fit's summary, which knows the licences of its own encoders only."""
    licences = {name: f" (licence: {as_text(licence)})" for name, licence in licences_in(published).items()}
    names = [as_text(name) + licences.get(name, "") for name in outside_weights]
    return f"It holds outside weights, whose terms apply: {', '.join(names)}." if names else ""
