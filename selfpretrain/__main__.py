"""`python -m selfpretrain`, which is also what `accelerate launch -m selfpretrain` runs."""

import sys

from selfpretrain.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
