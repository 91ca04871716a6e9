"""The device and the threads that a saved model runs on."""

import os
import shutil
import sys
from dataclasses import dataclass
from typing import Any

from selfpretrain.config.flags import pop_switch
from selfpretrain.errors import InputError
from selfpretrain_runtime.threads import check_threads

# One of these comes with the driver of a GPU.
DRIVER_TOOLS, DRIVER_FILES = ("nvidia-smi", "xpu-smi"), ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")


def may_have_gpu() -> bool:
    """Whether torch may find a GPU here. Importing it takes seconds, so it is asked only where there is a driver."""
    has_driver = any(map(shutil.which, DRIVER_TOOLS)) or any(map(os.path.exists, DRIVER_FILES))
    if os.environ.get("CUDA_VISIBLE_DEVICES") == "" or not (has_driver or sys.platform == "darwin"):
        return False
    import torch

    # This tells what torch was built for. To ask CUDA itself would spoil it for a forked process.
    return torch.accelerator.current_accelerator() is not None


@dataclass(frozen=True)
class Placement:
    """The values of `--device` and `--threads`."""

    device: str | None = None  # by default, the machine's accelerator if it has one
    threads: int | None = None

    def __post_init__(self) -> None:
        check_threads(self.threads)

    @classmethod
    def pop_from(cls, flags: dict[str, Any]) -> "Placement":
        """Take its flags out of a command's. `use_cpu` is Trainer's name for the device `cpu`."""
        device, use_cpu = flags.pop("device", None), pop_switch(flags, "use_cpu")
        return cls(device or ("cpu" if use_cpu else None), flags.pop("threads", None))

    def is_cpu(self, is_small: bool) -> bool:
        """Whether a network runs on the CPU. By default a small one does, if a GPU would mean waiting for torch."""
        if self.device:
            return self.device == "cpu"
        return (is_small and "torch" not in sys.modules) or not may_have_gpu()

    def check_device(self) -> None:
        """Refuse a device that is not there, even for a model with no network."""
        if self.device not in (None, "cpu"):
            from selfpretrain.models.devices import pick_device

            pick_device(self.device)

    def check_for_export(self) -> None:
        """Refuse any device but the CPU, on which an export runs."""
        if self.device not in (None, "cpu"):
            raise InputError(f"--device: an export runs on the CPU, and not on {self.device}.")
