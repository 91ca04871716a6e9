"""Run scripts in another process. One process serves many runs, as importing torch takes longer than a small run."""

import contextlib
import gc
import json
import logging
import os
import signal
import subprocess
import sys
import threading
import time
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from selfpretrain.config.scripts import load_script
from selfpretrain.errors import CollapseError, InputError, RunError, log_to_stderr
from selfpretrain.progress import keep_bars_out_of_logs

ERRORS = {error.__name__: error for error in (InputError, CollapseError, RunError)}
TIME_LIMIT = "SELFPRETRAIN_TIME_LIMIT"  # in the worker's environment, for the current run
RUN, LOAD = "run", "load"  # what a request asks of the worker
SECONDS_TO_SAVE = 5  # for a run whose parent has died


class TimeLimit(NamedTuple):
    """When a run must end. `training/clock.py` sees to it."""

    deadline: float  # as time.time() counts


class Worker:
    """A child process that runs scripts. Requests and replies are lines of JSON on its stdin and stdout."""

    def __init__(self, environment: dict[str, str] | None = None, scripts: str | None = None) -> None:
        self.scripts = scripts  # the folder with the user's edited scripts
        self.environment = os.environ | (environment or {})
        self.process: subprocess.Popen[str] | None = None

    def __enter__(self) -> "Worker":
        self.start()  # its imports then overlap the caller's own work
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: Any) -> None:
        if failure and self.process:
            self.process.terminate()
        self.stop()

    def start(self) -> subprocess.Popen[str]:
        # -P keeps the user's folder, which may hold a `datasets.py`, off the import path.
        command = [sys.executable, "-P", "-m", "selfpretrain.training.runs.worker", str(os.getpid())]
        pipe = subprocess.PIPE
        self.process = self.process or subprocess.Popen(
            command, stdin=pipe, stdout=pipe, text=True, env=self.environment
        )
        return self.process

    def stop(self) -> None:
        if self.process and self.process.stdin:
            with contextlib.suppress(BrokenPipeError):
                self.process.stdin.close()
            self.process.wait()
        self.process = None

    def send(self, *request: object) -> subprocess.Popen[str]:
        """Send an action, a log file, a time limit, the folder of scripts, a script, and that script's arguments."""
        process = self.start()
        with contextlib.suppress(BrokenPipeError):
            print(json.dumps(request), file=process.stdin, flush=True)
        return process

    def load(self, script: str) -> None:
        """Import a script ahead of time, while the caller works. Any fault in it is reported when it is run."""
        self.send(LOAD, None, None, self.scripts, script)

    def run(
        self, script: str, *argv: object, log: Path | None = None, limit: TimeLimit | None = None
    ) -> dict[str, Any]:
        """Return the run's result, or raise its error. All its output goes to `log`; else only its progress shows."""
        process = self.send(RUN, log and str(log), limit, self.scripts, script, *map(str, argv))
        assert process.stdout
        if not (line := process.stdout.readline()):
            raise RunError(f"run_{script}.py failed with status {process.wait()}." + (f" See {log}" if log else ""))
        reply = json.loads(line)
        if "error" in reply:
            raise ERRORS[reply["error"]](reply["message"])
        return dict(reply["result"])


def write_output_to(log: str) -> None:
    with open(log, "a", encoding="utf-8") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    log_to_stderr()


def follow_parent(parent: int) -> None:
    """Stop this process once its parent is gone. A killed parent cannot do that, and the run's lock is held here."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(SECONDS_TO_SAVE)
    os._exit(1)


def serve() -> None:
    """Answer the parent's requests, in the child process."""
    reply = partial(print, file=os.fdopen(os.dup(1), "w"), flush=True)
    os.dup2(2, 1)  # whatever the scripts print must stay out of the replies
    sys.stdout = sys.stderr
    logging.getLogger("selfpretrain").setLevel(logging.ERROR)  # the parent reports on the data and the results
    for line in sys.stdin:
        action, log, limit, folder, script, *argv = json.loads(line)
        if action == LOAD:
            with contextlib.suppress(InputError):
                load_script(script, folder)
            continue
        os.environ[TIME_LIMIT] = json.dumps(limit)
        if log:
            write_output_to(log)
        keep_bars_out_of_logs()
        try:
            main = load_script(script, folder)
            gc.freeze()  # or each collection below would spend a second on the libraries' own objects
            reply(json.dumps({"result": main(argv)}))
        except (InputError, RunError) as error:
            if log:
                print(f"error: {error}", flush=True)
            kind = next(name for name, known in ERRORS.items() if isinstance(error, known))
            reply(json.dumps({"error": kind, "message": str(error)}))
        gc.collect()  # a Trainer refers to itself, and would keep its model on the GPU


if __name__ == "__main__":
    if os.name == "posix":  # on Windows, a venv's launcher stands between the two
        threading.Thread(target=follow_parent, args=[int(sys.argv[1])], daemon=True).start()
    try:
        serve()
    except (KeyboardInterrupt, BrokenPipeError):  # the parent reports it, or is gone
        os._exit(1)
