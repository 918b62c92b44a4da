"""Finding a model's files: in a folder, in the Hugging Face cache, or by downloading them; and loading them."""

import hashlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from reground_core.errors import ModelError

# Weights as safetensors only: a pickle can run code, and repositories often hold several copies of the weights.
FILES = ["*.json", "*.safetensors", "*.txt", "*.jinja", "*.model", "*.py"]
NOT_FILES = ["onnx/*", "openvino/*"]
# In seconds. The hub's HTTP client overflows on a longer timeout, which is how people write "never".
LONGEST_WAIT = 2**31 // 1000


def fetch_model(name: str) -> tuple[Path, str]:
    """The model's folder, and its name with its revision. `name` is a folder, or `owner/model[@revision]`."""
    if Path(name).is_dir():
        return Path(name), f"{Path(name).resolve().name}@{digest_folder(Path(name))}"
    from huggingface_hub import constants, snapshot_download

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, LONGEST_WAIT)
    repository, _, revision = name.partition("@")

    def snapshot(offline: bool) -> Path:
        return Path(
            snapshot_download(
                repository,
                revision=revision or None,
                allow_patterns=FILES,
                ignore_patterns=NOT_FILES,
                local_files_only=offline,
            )
        )

    try:
        # A model on disk is used as it is, so that starting needs no network and a run's model does not change.
        folder = snapshot(offline=True)
        if not any(folder.glob("*.safetensors")):
            raise FileNotFoundError(folder)
    except OSError, ValueError:
        logging.getLogger(__name__).info("downloading %s", name)
        try:
            folder = snapshot(offline=False)
        except Exception as error:
            reason = str(error).strip().partition("\n")[0]
            raise ModelError(f"cannot download the model {name}, and no folder has that name: {reason}") from None
    return folder, f"{repository}@{folder.name}"


def digest_folder(folder: Path) -> str:
    """A short hash of the weights and configuration in a folder."""
    digest = hashlib.sha256()
    for path in sorted([*folder.glob("*.safetensors"), *folder.glob("*config.json")]):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:16]


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Load quietly, and turn Transformers' many kinds of failure into one line."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        if "trust_remote_code" in str(error):
            reason = "it needs its own code to run; if you trust it, set REGROUND_TRUST_REMOTE_CODE=1"
        raise ModelError(f"cannot load {name}: {reason}") from error
