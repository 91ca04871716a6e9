"""Write the code example on a model card, which must reproduce the card's scores.

It uses `transformers.pipeline` where that reads and decodes rows as we do, and `selfpretrain.load` elsewhere.
"""

import re
from pathlib import Path
from typing import Any

from selfpretrain.storage import read_json
from selfpretrain.tasks import KINDS
from selfpretrain_runtime.kinds.texts import EVEN_CUT

TaskInfo = dict[str, Any]  # what a finetuned model's config says about its task

IN_THIS_FOLDER = 'source = "."  # the folder of this card'
# Matches that line, and whatever `source_on_hub` may have put in its place.
SOURCE_LINES = re.compile(
    r"^(import tempfile\n)?(from huggingface_hub import snapshot_download\n\n)?source = .*$", re.M
)
EXAMPLES = {
    "ner": ["Some", "words"],
    "qa": {"question": "A question?", "context": "A passage."},
    "choice": {"context": "A context", "choices": ["One ending", "Another ending"]},
}
PIPELINE_OPTIONS = {"classification": "", "multilabel": ", top_k=None", "regression": ', function_to_apply="none"'}


def task_info(folder: Path) -> TaskInfo:
    """Return the task that a finetuned model's config describes, or nothing for one that was only pretrained.

    The added key `is_stock` says whether the model's class is one of transformers' own.
    """
    config = read_json(folder / "config.json") if (folder / "config.json").is_file() else {}
    if "selfpretrain" not in config:
        return {}
    head = KINDS[config["selfpretrain"]["kind"]].head
    is_stock = any(name.endswith(head) for name in config.get("architectures", []))
    return {**config["selfpretrain"], "is_stock": is_stock}


def suits_pipeline(task: TaskInfo) -> bool:
    """Whether `pipeline()` gives our predictions for this task.

    It has no sliding windows, tags word pieces one by one, and takes neither questions nor choices.
    """
    if task.get("kind") not in PIPELINE_OPTIONS or not task["is_stock"]:
        return False
    return not task.get("windows") and len(task.get("text_columns", [])) <= 2


def example_row(task: TaskInfo) -> Any:
    """Return a made-up input of the form that the task takes."""
    if task["kind"] in EXAMPLES and not task.get("spans"):  # a tagger trained on spans takes text, and not words
        return EXAMPLES[task["kind"]]
    count = len(task.get("text_columns", []))
    return [f"Text {number + 1}" for number in range(count)] if count > 1 else "Some text"


def python_block(*paragraphs: str) -> str:
    return "```python\n" + "\n\n".join(paragraphs) + "\n```"


def pipeline_code(task: TaskInfo) -> str:
    """Return a Markdown block of code that predicts with `transformers.pipeline`."""
    is_paired = len(task.get("text_columns", [])) == 2
    row = {"text": "Text 1", "text_pair": "Text 2"} if is_paired else "Some text"
    options = PIPELINE_OPTIONS[task["kind"]]
    use = f'rows = {[row]}\nanswers = pipeline("text-classification", source)(rows, truncation=True{options})'
    if task["kind"] == "multilabel":
        threshold = task.get("cut", EVEN_CUT)
        use += f'\nlabels = [[item["label"] for item in answer if item["score"] > {threshold}] for answer in answers]'
    return python_block("from transformers import pipeline", IN_THIS_FOLDER, use)


def package_code(task: TaskInfo, source: str = IN_THIS_FOLDER, place: str = "source") -> str:
    """Return a Markdown block of code that runs the lines `source`, and loads the expression `place`."""
    use = f"rows = {[example_row(task)]}\nanswers = selfpretrain.load({place}).predict(rows)"
    return python_block("import selfpretrain", source, use)


def how_to_use(folder: Path) -> str:
    """Return the card's section on using the finetuned model in `folder`."""
    task = task_info(folder)
    if not task.get("is_stock"):
        return "The model's class is defined in its training script. That script gives the scores with `--do_predict`."
    if suits_pipeline(task):
        return f"The scores below are those of this code:\n\n{pipeline_code(task)}"
    if task["kind"] == "multitask":
        models = sorted(file.parent for file in folder.glob("tasks/*/config.json"))
        blocks = [package_code(task_info(model), place=f'f"{{source}}/tasks/{model.name}"') for model in models]
        return "\n\n".join(["Each task is a model of its own, and its scores below are those of its code:", *blocks])
    return (
        f"The scores below are those of this code:\n\n{package_code(task)}\n\n"
        "Stock `transformers` loads the weights, but `pipeline()` does not read and decode rows in this way."
    )


def download_code(name: str, revision: str | None, options: str = "") -> str:
    """Return the lines that download a repository and set `source` to its folder."""
    branch = f", revision={revision!r}" if revision else ""
    return f"from huggingface_hub import snapshot_download\n\nsource = snapshot_download({name!r}{branch}{options})"


def whole_repository(name: str, revision: str | None) -> str:
    """Return the lines that set `source` to a repository. Only the main branch can be loaded by its id."""
    return download_code(name, revision) if revision else f"source = {name!r}"


def source_on_hub(task: TaskInfo, name: str, revision: str | None, beside_ensemble: bool) -> str:
    """Return the lines that set `source` to the network at the root of a repository."""
    if beside_ensemble and not suits_pipeline(task):  # given the whole repository, `load` takes the ensemble
        network_alone = ", ignore_patterns=['best/*', 'summary.json'], local_dir=tempfile.mkdtemp()"
        return "import tempfile\n" + download_code(name, revision, network_alone)
    if task["kind"] == "multitask":  # `load` takes no subfolder of an id
        return download_code(name, revision)
    return whole_repository(name, revision)


def with_source(card: str, source: str) -> str:
    """Return the card with `source` in place of the lines that say where its code finds the model."""
    return SOURCE_LINES.sub(lambda _: source, card)
