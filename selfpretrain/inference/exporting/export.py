"""`selfpretrain export`: write the whole system so that it needs no torch, and its stock network for other tools."""

import importlib.util
import logging
import shutil
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from selfpretrain.errors import InputError, writing
from selfpretrain.inference.fits.calibration_records import HeldOut
from selfpretrain.inference.labelled_files import AS_IN_TRAINING
from selfpretrain.inference.saved import LABEL_READING, Saved
from selfpretrain.inference.system import load_system, warn_of_edits
from selfpretrain.models.placement import Placement
from selfpretrain.outputs import Outputs
from selfpretrain_runtime.serving import exported

if TYPE_CHECKING:
    from selfpretrain.inference.exporting.graphs import Graphs

log = logging.getLogger(__name__)

KEPT_KEYS = (*AS_IN_TRAINING, "rename", "text_column_names", "label_column_name")  # how its files were read
NETWORK_OUTPUTS = ("model.onnx", "onnx/model.onnx", "tokenizer.json", "tokenizer_config.json", "config.json")
SYSTEM_OUTPUTS = (exported.FILE, "requirements.txt", "Dockerfile", ".dockerignore", "README.md")


def files_in(folder: Path, *patterns: str) -> list[str]:
    """Return the relative paths of the files that match any pattern."""
    return [str(file.relative_to(folder)) for pattern in patterns for file in folder.glob(pattern) if file.is_file()]


def write_trimmed_system(
    saved: Saved, graphs: "Graphs", folder: Path, exact: bool, limit_ms: float | None, placement: Placement
) -> list[str]:
    """Export the system, trim it unless `exact`, and return the lines on its size, speed and score."""
    from selfpretrain.inference.exporting.members import write_description, write_system
    from selfpretrain.inference.exporting.trimming import FEWEST_ROWS, Trimmer
    from selfpretrain.inference.exporting.versions import Workshop, put_in_place

    held_out = HeldOut.beside(saved.ensemble_folder) if saved.is_local and saved.ensemble_folder else None
    if limit_ms is not None and not held_out:
        raise InputError(f"--max_latency_ms: {saved.name} keeps no validation rows. Name the folder of a new `fit`.")
    system = load_system(saved, placement)
    system.trained[LABEL_READING] = {key: getattr(saved.data_options, key) for key in KEPT_KEYS}
    system = write_system(saved, system, held_out.examples if held_out else [], graphs, folder, placement.threads)
    if exact or not held_out or not saved.ensemble_folder:
        return ["Nothing was trimmed" + ("." if exact else ", as the model keeps no validation rows to check that on.")]
    log.info("Scoring each member on %s validation rows.", f"{len(held_out.examples):,}")
    with tempfile.TemporaryDirectory() as scratch:
        trimmer = Trimmer(
            system,
            held_out,
            folder,
            Workshop(saved.ensemble_folder, held_out.examples, graphs, Path(scratch), placement.threads),
        )
        kept = trimmer.harmlessly() if limit_ms is None else trimmer.within(limit_ms / 1000)
        figures = [f"Before: {trimmer.describe(trimmer.whole)}", f"After: {trimmer.describe(kept)}"]
        if limit_ms is None and len(held_out.examples) < FEWEST_ROWS:
            figures.append(f"No member was dropped, as it takes {FEWEST_ROWS} validation rows to check that.")
        for name, version in kept.versions.items():
            put_in_place(version, folder / exported.MEMBERS / name)
    write_description(kept.system, folder)
    return figures


def copy_into_place(scratch: Path, folder: Path, earlier: list[str], outputs: Outputs) -> None:
    """Replace the `earlier` files with those in `scratch`.

    system.json comes last, so an export that is stopped meanwhile cannot pass for a whole one.
    """
    names = sorted(files_in(scratch, "**/*"), key=lambda name: name == exported.FILE)
    outputs.check(*(folder / name for name in names + earlier))
    for name in earlier:
        outputs.remove(folder / name)
    for member in folder.glob(f"{exported.MEMBERS}/*/"):
        if earlier and not any(member.iterdir()):
            member.rmdir()
    for name in names:
        with outputs.file(folder / name) as partial:
            shutil.copyfile(scratch / name, partial)


def export_model(
    name: str,
    output_dir: str,
    overwrite: bool,
    network_only: bool,
    exact: bool,
    limit_ms: float | None,
    placement: Placement,
) -> str:
    """Export the model `name`, and return what to print. It is built in a scratch folder, and copied once checked."""
    if not importlib.util.find_spec("onnxscript"):
        raise InputError("export needs the extra `onnx`. Install it with: pip install onnxscript")
    from selfpretrain.inference.exporting.bundle import write_bundle
    from selfpretrain.inference.exporting.graphs import Graphs
    from selfpretrain.inference.exporting.single import kind_of_stock, write_single

    folder, outputs, saved = Path(output_dir), Outputs("export", [Path(name)], overwrite), Saved(name)
    earlier = []  # the files of a system that was exported there before
    if (folder / exported.FILE).is_file():
        earlier = files_in(folder, *SYSTEM_OUTPUTS, *NETWORK_OUTPUTS, f"{exported.MEMBERS}/*/*")
    has_network = network_only or not saved.ensemble_folder or bool(Saved(saved.network).file("config.json"))
    has_system = not network_only and bool(saved.ensemble_folder or kind_of_stock(saved))
    planned = (NETWORK_OUTPUTS if has_network else ()) + (SYSTEM_OUTPUTS if has_system else ())
    outputs.check_folder(folder, [*planned, *earlier])
    if limit_ms is not None and not has_system:
        raise InputError(f"--max_latency_ms chooses among the members of a fit, and {name} has none.")

    with writing(folder), tempfile.TemporaryDirectory() as temporary:
        scratch, graphs, lines = Path(temporary), Graphs(), [f"Wrote {folder}."]
        log.info("Writing the networks as ONNX.")
        figures = write_trimmed_system(saved, graphs, scratch, exact, limit_ms, placement) if has_system else []
        single = write_single(saved, graphs, scratch) if has_network else None
        if has_system:
            write_bundle(saved, exported.open_export(scratch), figures, single, scratch)
            lines += [*figures, "To serve it, in that folder:", "  pip install -r requirements.txt"]
            lines.append("  python -m selfpretrain_runtime serve")
        else:
            warn_of_edits(Path(saved.network))
        copy_into_place(scratch, folder, earlier, outputs)
    return "\n".join([*lines, *filter(None, [single])])
