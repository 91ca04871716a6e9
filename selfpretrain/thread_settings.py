"""Import this before torch. Its threads spin while they wait, which ruins a step if another program takes a core."""

import os

if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")  # OpenMP's idle threads then spin only briefly before they sleep
