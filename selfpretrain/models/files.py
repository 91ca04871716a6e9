"""Find a model's files, in its folder or on the Hub. A folder needs no slow import."""

import contextlib
import pickle
from collections.abc import Iterator
from pathlib import Path

import huggingface_hub
from safetensors import SafetensorError

from selfpretrain.errors import InputError
from selfpretrain.storage import id_and_commit


@contextlib.contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn the errors of reading or downloading a model into InputErrors."""
    if name.startswith((".", "/", "~")) and not Path(name).is_dir():
        raise InputError(f"{name}: no such model folder.")
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, SafetensorError, pickle.UnpicklingError) as error:
        raise InputError(f"{name}: cannot load it as a folder or a Hub model. {str(error).splitlines()[0]}") from None


def is_known_to_lack(repository: str, file: str, commit: str | None) -> bool:
    """Whether the local Hub cache records that the model has no such file."""
    from huggingface_hub.errors import CachedRepoTreeNotFoundError

    if (known := huggingface_hub.try_to_load_from_cache(repository, file, revision=commit)) is not None:
        return not isinstance(known, str)  # a path, or else the cache's marker for a missing file
    try:
        return file not in [listed.path for listed in huggingface_hub.get_cached_repo_tree(repository, revision=commit)]
    except CachedRepoTreeNotFoundError:
        return False


def model_file(name: str, file: str) -> Path | None:
    """Return a model's file from its folder or from the Hub, or None if the model has no such file."""
    if Path(name).is_dir():
        return Path(name, file) if Path(name, file).is_file() else None
    from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError, LocalEntryNotFoundError

    repository, commit = id_and_commit(name)
    with reading(name):
        if commit and is_known_to_lack(repository, file, commit):  # without a network, asking again takes long
            return None
        try:
            return Path(huggingface_hub.hf_hub_download(repository, file, revision=commit))
        except LocalEntryNotFoundError as error:
            # A mirror of the Hub may answer with a plain 404, which the client takes for a lost connection.
            is_not_found = isinstance(error.__cause__, HfHubHTTPError) and error.__cause__.response.status_code == 404
            if is_not_found or is_known_to_lack(repository, file, commit):
                return None
            raise InputError(
                f"{name} is not a folder, the Hub cannot be reached, and the cache does not say whether it has {file}. "
                f"With a network, run this command once, or fetch the whole model with `hf download {repository}`."
            ) from None
        except EntryNotFoundError:
            return None


def download_model(name: str) -> str:
    """Download one format of the weights, with any ELECTRA generator and tokenizer, and return the local folder."""
    if Path(name).is_dir():
        return name
    repository, commit = id_and_commit(name)
    with reading(name):
        files = huggingface_hub.HfApi().list_repo_files(repository, revision=commit)
        weights = "*.safetensors" if "model.safetensors" in files else "pytorch_model*.bin"
        wanted = [weights, "*.json", "*.txt", "*.model", "recipe.yaml"]
        unwanted = ["checkpoint-*", "onnx/*", "coreml/*"]
        return huggingface_hub.snapshot_download(
            repository, revision=commit, allow_patterns=wanted, ignore_patterns=unwanted
        )
