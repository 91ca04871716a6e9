"""The shape of the code: who may import whom, how long a script may grow, and what a new kind of task takes."""

import ast
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest
from samples import topic_rows, write

from selfpretrain.config.layers import SHIPPED
from selfpretrain.config.scripts import SCRIPTS, TaskOrTasks
from selfpretrain.tasks import KINDS

PACKAGE = SHIPPED / "selfpretrain"
ORDER = """thread_settings progress errors machine storage outputs records config tasks data models inference training
    automl studies api estimators cli __main__ __init__""".split()


def imports_of(file):
    """The package's modules that a file imports, as paths below it."""
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = [f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split(".") for alias in node.names]
            yield from (
                name[1:] for name in names if name[0] == "selfpretrain" and name[1:] not in ([], ["__version__"])
            )


def test_a_folder_imports_only_those_before_it():
    places = {file: file.relative_to(PACKAGE).parts[0].removesuffix(".py") for file in PACKAGE.rglob("*.py")}
    places |= dict.fromkeys(SHIPPED.glob("run_*.py"), "training")
    for file, place in places.items():
        for name in imports_of(file):
            assert name[0] in ORDER[: ORDER.index(place) + 1], f"{file} imports {name[0]}"


def test_the_table_the_kinds_the_scripts_and_the_wheel_agree():
    assert set(KINDS) == set(get_args(TaskOrTasks))
    assert {f"run_{name}.py" for name in SCRIPTS} == {script.name for script in SHIPPED.glob("run_*.py")}
    assert all(f'"run_{name}.py" =' in (SHIPPED / "pyproject.toml").read_text() for name in SCRIPTS)


NEW_KIND = """
import dataclasses

from selfpretrain.tasks.ner import NER


def read_example(record, columns, remark):
    words = record["text"].split()
    return {"tokens": words, "label": ["B-first"] + ["O"] * (len(words) - 1)}


columns = dataclasses.replace(NER.columns, find_text=lambda table, is_requested: ["text"] if is_requested else [])
FIRSTS = dataclasses.replace(NER, name="firsts", script="firsts", columns=columns, example=read_example)
"""
USE_IT = """
import selfpretrain
from samples import LEARN, SMALL
from selfpretrain.cli.main import main

assert main(["firsts", "--train_file", "t.jsonl", *SMALL, *LEARN, "--output_dir", "out"]) == 0
selfpretrain.predict("out", ["we saw iron"]).to_json("predicted.json", orient="records")
"""


@pytest.mark.slow
def test_a_new_kind_of_task_takes_a_module_a_script_and_an_entry_for_each():
    for name in ("selfpretrain", "selfpretrain_runtime", "recipes"):
        shutil.copytree(SHIPPED / name, name)
    write("selfpretrain/tasks/firsts.py", NEW_KIND)
    kinds = Path("selfpretrain/tasks/__init__.py")
    code = kinds.read_text().replace("import choice,", "import firsts, choice,")
    kinds.write_text(code.replace("qa.QA,", "qa.QA, firsts.FIRSTS,"))
    write("run_firsts.py", (SHIPPED / "run_ner.py").read_text().replace('open_run("ner"', 'open_run("firsts"'))
    table = Path("selfpretrain/config/scripts.py")
    code = table.read_text().replace("SCRIPTS = {", 'SCRIPTS = {"firsts": Script("tag first words"),')
    table.write_text(code.replace("Kind = Literal[", 'Kind = Literal["firsts", '))
    write("t.jsonl", topic_rows(200))
    subprocess.run(
        [sys.executable, "-c", USE_IT], env=os.environ | {"PYTHONPATH": str(Path(__file__).parent)}, check=True
    )
    assert json.loads(Path("predicted.json").read_text())[0]["prediction"] == ["B-first", "O", "O"]
