"""Only the user can read the cache, and `selfpretrain cache` shows and clears it."""

import re
from pathlib import Path

from filelock import FileLock
from samples import topic_rows, write

from selfpretrain import storage
from selfpretrain.cli.main import main
from selfpretrain.config.layers import SHIPPED


def fill(kind="frames", key="key"):
    """Build a cache entry of 1.5 MB, and return its folder."""
    return storage.cached(kind, key, lambda folder: (folder / "rows").write_text("x" * 1_500_000))


def modes(*paths):
    return [Path(path).stat().st_mode & 0o777 for path in paths]


def test_a_new_cache_is_private_even_while_it_is_built():
    during = []
    entry = storage.cached("frames", "key", lambda folder: during.extend(modes(folder)))
    assert main(["prepare", "--train_file", write("t.jsonl", topic_rows(40))]) == 0
    assert during + modes("cache", entry) == [0o700] * 3
    assert set(modes(*Path("cache").glob("examples/*/*"))) == {0o600}


def test_a_readable_cache_is_made_private_and_the_users_files_in_it_are_left_alone():
    old, unused = fill(), fill("examples")
    for path in (Path("cache"), *Path("cache").rglob("*")):
        path.chmod(0o755)
    mine = write("cache/examples/mine.csv", "mine")
    before = modes("cache/examples", mine)
    assert fill() == old
    assert modes("cache", old, unused, unused / "rows") == [0o700] * 4
    assert modes("cache/examples", mine) == before

    Path("cache").chmod(0o755)
    write("cache/notes.txt", "mine")
    fill()
    assert modes("cache") == [0o755]


def test_clearing_deletes_our_entries_and_nothing_else(capsys):
    fill(), fill("examples"), fill("examples", "other")
    write(f"cache/features/{'0' * 32}.partial/features.arrow", "left by a kill")
    kept = ["cache/notes.txt", "cache/examples/mine/a.csv", f"cache/theirs/{'a' * 32}/b", f"cache/written/{'b' * 32}"]
    for name in (*kept, "elsewhere/c"):
        write(name, "mine")
    Path(f"cache/frames/{'c' * 32}").symlink_to(Path("elsewhere").absolute())

    assert main(["cache"]) == 0
    assert "holds 4 entries, 4.5 MB" in capsys.readouterr().out
    assert main(["cache", "--clear"]) == 0
    assert "holds 0 entries" in capsys.readouterr().out
    assert {str(path) for path in Path("cache").rglob("*") if path.is_file()} == set(kept)
    assert Path("elsewhere/c").is_file()


def test_clearing_spares_an_entry_that_a_job_is_building(capsys):
    assert main(["cache", "--clear"]) == 0 and not Path("cache").exists()
    entry = fill()
    with FileLock(entry.with_suffix(".lock")):
        assert main(["cache", "--clear"]) == 0
    assert entry.is_dir() and "so it stays" in capsys.readouterr().out


def test_every_kind_that_is_cached_can_be_cleared():
    code = "".join(file.read_text() for file in (SHIPPED / "selfpretrain").rglob("*.py"))
    assert set(re.findall(r'\bcached\(\s*"(\w+)"', code)) <= set(storage.CACHE_KINDS)
