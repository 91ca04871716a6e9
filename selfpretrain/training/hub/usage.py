"""The code on a model card. It is `pipeline()` only where that reads and decodes rows as they were scored."""

import re
from pathlib import Path
from typing import Any

from selfpretrain.storage import read_json
from selfpretrain.tasks import KINDS
from selfpretrain_runtime.kinds.texts import EVEN_CUT

Reading = dict[str, Any]  # what a finetuned model's config says about its task

IN_THIS_FOLDER = 'source = "."  # the folder of this card'
SOURCE_LINES = re.compile(
    r"^(import tempfile\n)?(from huggingface_hub import snapshot_download\n\n)?source = .*$", re.M
)
EXAMPLES = {
    "ner": ["Some", "words"],
    "qa": {"question": "A question?", "context": "A passage."},
    "choice": {"context": "A context", "choices": ["One ending", "Another ending"]},
}
PIPELINE_OPTIONS = {"classification": "", "multilabel": ", top_k=None", "regression": ', function_to_apply="none"'}


def reading_of(folder: Path) -> Reading:
    """Empty for a model that was only pretrained."""
    config = read_json(folder / "config.json") if (folder / "config.json").is_file() else {}
    if "selfpretrain" not in config:
        return {}
    head = KINDS[config["selfpretrain"]["kind"]].head
    is_stock = any(name.endswith(head) for name in config.get("architectures", []))
    return {**config["selfpretrain"], "is_stock": is_stock}


def suits_pipeline(reading: Reading) -> bool:
    """pipeline() has no windows, tags word pieces one by one, and takes neither questions nor choices."""
    if reading.get("kind") not in PIPELINE_OPTIONS or not reading["is_stock"]:
        return False
    return not reading.get("windows") and len(reading.get("text_columns", [])) <= 2


def example_row(reading: Reading) -> Any:
    if reading["kind"] in EXAMPLES and not reading.get("spans"):
        return EXAMPLES[reading["kind"]]
    count = len(reading.get("text_columns", []))
    return [f"Text {number + 1}" for number in range(count)] if count > 1 else "Some text"


def python_block(*paragraphs: str) -> str:
    return "```python\n" + "\n\n".join(paragraphs) + "\n```"


def pipeline_code(reading: Reading) -> str:
    is_paired = len(reading.get("text_columns", [])) == 2
    row = {"text": "Text 1", "text_pair": "Text 2"} if is_paired else "Some text"
    options = PIPELINE_OPTIONS[reading["kind"]]
    use = f'rows = {[row]}\nanswers = pipeline("text-classification", source)(rows, truncation=True{options})'
    if reading["kind"] == "multilabel":
        cut = reading.get("cut", EVEN_CUT)
        use += f'\nlabels = [[own["label"] for own in answer if own["score"] > {cut}] for answer in answers]'
    return python_block("from transformers import pipeline", IN_THIS_FOLDER, use)


def package_code(reading: Reading, source: str = IN_THIS_FOLDER, place: str = "source") -> str:
    use = f"rows = {[example_row(reading)]}\nanswers = selfpretrain.load({place}).predict(rows)"
    return python_block("import selfpretrain", source, use)


def how_to_use(folder: Path) -> str:
    reading = reading_of(folder)
    if not reading.get("is_stock"):
        return "The model's class is its script's own. The scores are those of that script with `--do_predict`."
    if suits_pipeline(reading):
        return f"The scores below are those of this code:\n\n{pipeline_code(reading)}"
    if reading["kind"] == "multitask":
        tasks = sorted(file.parent for file in folder.glob("tasks/*/config.json"))
        blocks = [package_code(reading_of(task), place=f'f"{{source}}/tasks/{task.name}"') for task in tasks]
        return "\n\n".join(["Each task is a model of its own, and its scores below are those of its code:", *blocks])
    return (
        f"The scores below are those of this code:\n\n{package_code(reading)}\n\n"
        "Stock `transformers` loads the weights, but `pipeline()` does not read and decode rows in this way."
    )


def downloaded(name: str, revision: str | None, options: str = "") -> str:
    branch = f", revision={revision!r}" if revision else ""
    return f"from huggingface_hub import snapshot_download\n\nsource = snapshot_download({name!r}{branch}{options})"


def whole_repository(name: str, revision: str | None) -> str:
    return downloaded(name, revision) if revision else f"source = {name!r}"


def source_on_hub(reading: Reading, name: str, revision: str | None, beside_blend: bool) -> str:
    """The lines that set `source` to the network at the root of a repository."""
    if beside_blend and not suits_pipeline(reading):  # given the whole repository, `load` takes the blend
        network_alone = ", ignore_patterns=['best/*', 'summary.json'], local_dir=tempfile.mkdtemp()"
        return "import tempfile\n" + downloaded(name, revision, network_alone)
    if reading["kind"] == "multitask":  # `load` takes no subfolder of an id
        return downloaded(name, revision)
    return whole_repository(name, revision)


def pointed_at(card: str, source: str) -> str:
    return SOURCE_LINES.sub(lambda _: source, card)
