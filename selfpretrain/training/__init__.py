"""Train a network: what the `run_*.py` scripts share.

- `script_arguments.py` and `example_flags.py` fill a script's argument dataclasses from its recipe and flags.
- `initialization.py`, `heads.py` and `finetuning_data.py` give it a tokenizer, a model and datasets.
- `trainer.py` has the base Trainer. `pretraining.py`, `finetuning.py` and `multitask.py` build on it.
- `runs/` looks after a run's folder and its launch, and `hub/` uploads it.

A "pass" is one forward and backward pass of one process. The "global batch" is all the rows of one update.
"""
