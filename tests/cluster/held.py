"""run_pretrain_electra.py. While the file `hold` is there, it waits at steps 3 and 4 until it is told to stop."""

import os
import time
from pathlib import Path

import deepspeed

from selfpretrain.config.scripts import load_script
from selfpretrain.errors import exit_status
from selfpretrain.training.trainer import RunTrainer

deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False  # compiling it takes over a minute
step = RunTrainer.training_step


def held_step(trainer, *arguments):
    engine, node = type(trainer.model_wrapped).__name__, os.environ["SLURMD_NODENAME"]
    with Path(f"{node}.steps").open("a") as steps:
        print(engine, trainer.args.process_index, trainer.state.global_step + 1, file=steps)
    while (
        trainer.state.global_step + 1 in (3, 4)
        and Path("hold").exists()
        and not trainer.checkpoint_callback.stop_request.since
    ):
        time.sleep(0.1)
    return step(trainer, *arguments)


RunTrainer.training_step = held_step
raise SystemExit(exit_status(load_script("pretrain_electra")))
