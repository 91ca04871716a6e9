"""The files that make up a saved model, held in memory. A loaded model and its pickle then need no folder.

They are kept as files, and not as torch's objects, so that a pickle opens on any device and with later libraries.
"""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

import huggingface_hub

from selfpretrain.errors import InputError
from selfpretrain.inference.fits.layout import ENSEMBLE_FILE, ENSEMBLE_FOLDER
from selfpretrain.inference.fits.member import MODEL_FILES
from selfpretrain.inference.saved import SINGLE_GRAPH, Saved
from selfpretrain.models.files import reading
from selfpretrain.records import IDENTITY
from selfpretrain.storage import id_and_commit
from selfpretrain_runtime.serving import exported

# They are named one by one, as a model's folder also holds predictions, checkpoints and perhaps the user's own data.
TOKENIZER = """tokenizer.json tokenizer_config.json special_tokens_map.json added_tokens.json vocab.txt vocab.json
    merges.txt tokenizer.model spiece.model spm.model sentencepiece.bpe.model""".split()
SENTENCE_ENCODER = "modules.json sentence_*_config.json config_sentence_transformers.json [0-9]_*/config.json".split()
SETTINGS = ["config.json", IDENTITY, *TOKENIZER, *SENTENCE_ENCODER]
WEIGHTS = ["model*.safetensors*", "[0-9]_*/model.safetensors"]
OLDER_WEIGHTS = ["pytorch_model*.bin*", "[0-9]_*/pytorch_model.bin"]  # only if there are no safetensors
CARD = "README.md"
ENSEMBLE = [ENSEMBLE_FILE, *(f"*/{pattern}" for pattern in MODEL_FILES)]
EXPORT = [exported.FILE, f"{exported.MEMBERS}/*/*"]


def read_files(folder: Path, patterns: list[str]) -> dict[Path, bytes]:
    """Return the contents of the files that match any pattern, by their paths within the folder."""
    return {file.relative_to(folder): file.read_bytes() for pattern in patterns for file in folder.glob(pattern)}


def network_folder(saved: Saved) -> Path | None:
    """Return the folder of the transformers checkpoint. For a Hub model, its files are first downloaded."""
    if saved.is_local:
        return Path(saved.network)
    if not (config := saved.file("config.json")):
        return None
    with contextlib.suppress(InputError), reading(saved.name):  # offline, the model still predicts
        repository, _ = id_and_commit(saved.name)
        huggingface_hub.snapshot_download(
            repository, revision=config.parent.name, allow_patterns=[*SETTINGS, *WEIGHTS, CARD]
        )
    return config.parent


def network_files(saved: Saved) -> dict[Path, bytes]:
    """Return the files of the transformers checkpoint."""
    if not (folder := network_folder(saved)):
        return {}
    has_safetensors = any(folder.glob(WEIGHTS[0]))
    card = [CARD] if (folder / "modules.json").is_file() else []  # a sentence encoder's card may name its prompt
    return read_files(folder, SETTINGS + card + (WEIGHTS if has_safetensors else OLDER_WEIGHTS))


def model_files(saved: Saved) -> dict[str, bytes]:
    """Return all of a model's files by their paths. An ensemble is laid out as `fit` leaves it, beside `model/`."""
    files = read_files(Path(saved.name), EXPORT) if saved.is_export else network_files(saved)
    if saved.exported_embedding:
        files |= read_files(Path(saved.name), [SINGLE_GRAPH, "config.json", "tokenizer.json"])
    if saved.ensemble_folder:
        files = {"model" / path: content for path, content in files.items()}
        files |= {
            ENSEMBLE_FOLDER / path: content for path, content in read_files(saved.ensemble_folder, ENSEMBLE).items()
        }
    return {path.as_posix(): content for path, content in files.items()}


@contextlib.contextmanager
def unpacked(files: dict[str, bytes], name: str) -> Iterator[Saved]:
    """Write the files to a private folder for as long as it takes to load them. An error calls that folder `name`."""
    with tempfile.TemporaryDirectory(prefix="selfpretrain-", ignore_cleanup_errors=True) as folder:
        for path, content in files.items():
            file = Path(folder, path)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
        try:
            yield Saved(folder)
        except InputError as error:
            raise InputError(str(error).replace(folder, name)) from None
