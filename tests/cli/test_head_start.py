import subprocess
import sys
from pathlib import Path

from samples import SMALL, largest_gap, run, topic_rows, write

HELPER = "import sys; from selfpretrain.cli.head_start import fill_caches; fill_caches('pretrain_mlm', sys.argv[1:])"


def entries():
    return {path for path in Path("cache").glob("*/*") if path.is_dir() and path.parent.name != "metrics"}


def test_the_helper_prepares_all_that_the_run_would_and_needs_no_torch(monkeypatch):
    flags = ["--train_file", write("a.jsonl", topic_rows(60))]
    subprocess.run([sys.executable, "-c", f"{HELPER}; assert 'torch' not in sys.modules", *flags, *SMALL], check=True)
    prepared = entries()
    run("pretrain_mlm", *flags, "--output_dir", "helped")
    assert entries() == prepared and len(prepared) == 5

    monkeypatch.setenv("SELFPRETRAIN_CACHE", "another")
    run("pretrain_mlm", *flags, "--output_dir", "alone")
    assert largest_gap("helped", "alone") == 0
