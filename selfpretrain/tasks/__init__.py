"""What differs between kinds of task. Other code asks `KINDS`, and does not name a kind."""

import importlib

from selfpretrain.config.scripts import SCRIPTS
from selfpretrain.tasks.kind import TaskKind

MODULES = [importlib.import_module(f"{__name__}.{script.module}") for script in SCRIPTS.values() if script.module]
KINDS: dict[str, TaskKind] = {kind.name: kind for module in MODULES for kind in module.KINDS}
