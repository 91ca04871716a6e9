"""The device and the threads that a saved model runs on."""

from dataclasses import dataclass
from typing import Any

from selfpretrain.config.flags import pop_switch
from selfpretrain.errors import InputError
from selfpretrain.models.devices import pick_device, use_threads
from selfpretrain_runtime.threads import check_threads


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

    def prepare_torch(self) -> None:
        """Check the device, and set torch's number of threads."""
        if self.device:
            pick_device(self.device)  # which refuses one that is not there, even for a model with no network
        use_threads(self.threads)

    def check_for_export(self) -> None:
        """Refuse any device but the CPU, on which an export runs."""
        if self.device not in (None, "cpu"):
            raise InputError(f"--device: an export runs on the CPU, and not on {self.device}.")
