"""Started by a launcher: run the jobs in jobs.json, and record what each process really did. A launch is slow."""

import gc
import json
import os
import signal
import sys
from pathlib import Path

import deepspeed
import quick_runs  # noqa: F401
import torch

from selfpretrain.config.scripts import load_script
from selfpretrain.errors import InputError, RunError
from selfpretrain.training.trainer import RunTrainer

deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False  # compiling it takes over a minute
rank, train, step, facts = int(os.environ["RANK"]), RunTrainer.train, RunTrainer.training_step, {}


def recording_train(trainer, **options):
    train(trainer, **options)
    engine = trainer.model_wrapped
    zero = engine.zero_optimization_stage() if isinstance(engine, deepspeed.DeepSpeedEngine) else None
    with deepspeed.zero.GatheredParameters(list(trainer.model.parameters()), enabled=zero == 3):
        total = float(
            torch.cat([weight.detach().flatten() for weight in trainer.model.parameters()]).double().abs().sum()
        )
    facts.update(engine=type(engine).__name__, zero=zero, processes=trainer.args.world_size, weights=total)
    facts.update(resumed=options["resume_from_checkpoint"])


def signalled_step(trainer, *arguments):
    if trainer.state.global_step + 1 == job.get("signal_at") and rank == 1:
        os.kill(os.getpid(), signal.SIGTERM)
    return step(trainer, *arguments)


RunTrainer.train, RunTrainer.training_step = recording_train, signalled_step
records = {}
gc.freeze()  # or Python would spend seconds on its way out, looking for garbage in the libraries
for name, job in json.loads(Path(sys.argv[-1]).read_text()).items():
    facts = records[name] = {}
    try:
        load_script(job["script"])(job["argv"])
    except (InputError, RunError) as error:
        facts["error"] = str(error)
Path(f"rank{rank}.json").write_text(json.dumps(records))
# A process that exits while the other still has its connections open can take that one down with it.
torch.distributed.barrier()
torch.distributed.destroy_process_group()
