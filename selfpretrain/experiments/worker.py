"""Run scripts in another process. One process serves many runs, as importing torch takes longer than a small run."""

import json
import logging
import os
import subprocess
import sys
from functools import partial
from typing import Any

from selfpretrain.errors import InputError, RunError
from selfpretrain.recipe.layers import load_script

ERRORS = {error.__name__: error for error in (InputError, RunError)}


class Worker:
    def __enter__(self) -> "Worker":
        # -P keeps the user's folder, which may hold a `datasets.py`, off the import path.
        command = [sys.executable, "-P", "-m", "selfpretrain.experiments.worker"]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: Any) -> None:
        if failure:
            self.process.terminate()
        self.process.communicate()

    def run(self, script: str, *argv: object) -> dict[str, Any]:
        """Return the run's result, or raise its error. The run shows a progress bar, and no log."""
        assert self.process.stdin and self.process.stdout
        print(json.dumps([script, *map(str, argv)]), file=self.process.stdin, flush=True)
        if not (line := self.process.stdout.readline()):
            raise RunError(f"run_{script}.py failed with status {self.process.wait()}.")
        reply = json.loads(line)
        if "error" in reply:
            raise ERRORS[reply["error"]](reply["message"])
        return dict(reply["result"])


def serve() -> None:
    reply = partial(print, file=os.fdopen(os.dup(1), "w"), flush=True)
    os.dup2(2, 1)  # whatever the scripts print must stay out of the replies
    sys.stdout = sys.stderr
    logging.getLogger("selfpretrain").setLevel(logging.ERROR)  # the parent reports on the data and the results
    for line in sys.stdin:
        script, *argv = json.loads(line)
        try:
            reply(json.dumps({"result": load_script(script)(argv)}))
        except (InputError, RunError) as error:
            reply(
                json.dumps(
                    {"error": "InputError" if isinstance(error, InputError) else "RunError", "message": str(error)}
                )
            )


if __name__ == "__main__":
    try:
        serve()
    except KeyboardInterrupt:  # the parent got it too, and reports it
        sys.exit(1)
