"""The command `python -m selfpretrain_runtime serve`, which serves an export over HTTP."""

import argparse

from selfpretrain_runtime import load
from selfpretrain_runtime.errors import InputError
from selfpretrain_runtime.serving.settings import Settings


def main() -> None:
    parser = argparse.ArgumentParser("python -m selfpretrain_runtime", description="Serve an exported model over HTTP.")
    parser.add_argument("command", choices=["serve"])
    parser.add_argument("folder", nargs="?", default=".", help="the export; by default, the current folder")
    Settings.add_flags(parser)
    options = parser.parse_args()
    from selfpretrain_runtime.serving.server import serve

    try:
        settings = Settings.of(options)
        serve(load(options.folder, settings.threads), settings)
    except InputError as error:
        parser.exit(2, f"error: {error}\n")


if __name__ == "__main__":
    main()
