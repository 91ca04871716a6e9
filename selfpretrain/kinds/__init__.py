"""What differs between kinds of task. Other code asks `KINDS`, and does not name a kind."""

import importlib

from selfpretrain.kinds.kind import TaskKind
from selfpretrain.recipe.scripts import SCRIPTS

MODULES = [importlib.import_module(f"{__name__}.{script.module}") for script in SCRIPTS.values() if script.module]
KINDS: dict[str, TaskKind] = {kind.name: kind for module in MODULES for kind in module.KINDS}
