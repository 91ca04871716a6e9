"""The server's flags. They have a module of their own, so that --help needs no FastAPI."""

import argparse
from dataclasses import dataclass, field, fields
from typing import Any

from selfpretrain_runtime.errors import InputError
from selfpretrain_runtime.threads import check_threads


def flag(default: Any, about: str, of_type: type = int) -> Any:
    """Declare a setting with its help text."""
    return field(default=default, metadata={"help": about, "type": of_type})


@dataclass
class Settings:
    """The server's address and limits. Each field is a flag of `serve`."""

    host: str = flag("127.0.0.1", "0.0.0.0 lets in other machines, with no password", str)
    port: int = flag(8000, "the port")
    max_bytes: int = flag(1_000_000, "a larger body gets a 413")
    max_rows: int = flag(1000, "a request with more rows gets a 413")
    max_characters: int = flag(100_000, "a request that has the model read more gets a 413")
    max_waiting: int = flag(256, "with this many requests waiting, the next gets a 503")
    threads: int | None = flag(None, "for a network; by default, the cores that the process may use, up to 8")

    def __post_init__(self) -> None:
        for name in ("max_bytes", "max_rows", "max_characters", "max_waiting"):
            if getattr(self, name) < 1:
                raise InputError(f"--{name} must be 1 or more.")
        check_threads(self.threads)
        if not 0 <= self.port < 2**16:
            raise InputError(f"--port must be from 0 to 65535, not {self.port}.")

    @classmethod
    def add_flags(cls, parser: argparse.ArgumentParser) -> None:
        for setting in fields(cls):
            about = setting.metadata["help"] + (f" (default: {setting.default})" if setting.default else "")
            parser.add_argument(f"--{setting.name}", type=setting.metadata["type"], default=setting.default, help=about)

    @classmethod
    def of(cls, options: argparse.Namespace) -> "Settings":
        return cls(**{setting.name: getattr(options, setting.name) for setting in fields(cls)})
