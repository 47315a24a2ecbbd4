"""From what the user names to a checkpoint. CAM++ is on its makers' hub, ModelScope, as one `.pt` file."""

import hashlib
import os
from pathlib import Path

from huggingface_hub import constants, get_session

from .checkpoint import Checkpoint, ConversionError, reason
from .download import Progress
from .torch_file import TorchCheckpoint

CAMPPLUS = "iic/speech_campplus_sv_zh_en_16k-common_advanced"
FILE, REVISION, SIZE = "campplus_cn_en_common.pt", "v1.0.0", 28_044_640
SHA256 = "92f29b94e6948786a26778c9e302525d185bb08c8b9f5252ed98776902840199"
TIMEOUT = 60


def open_checkpoint(source: str, progress: Progress | None = None) -> Checkpoint:
    for file in (Path(source), Path(source, FILE)):
        if file.suffix == ".pt" and file.is_file():
            return TorchCheckpoint(file, "campplus")
    if source == CAMPPLUS:
        return TorchCheckpoint(download_campplus(progress), "campplus")
    if source.endswith(".pt"):
        raise ConversionError(f"there is no file {source}")
    if Path(source).is_file():
        raise ConversionError(f"{source} is one file; name the folder of its checkpoint")
    return Checkpoint(source, progress)


def download_campplus(progress: Progress | None) -> bytes:
    if constants.HF_HUB_OFFLINE:
        raise ConversionError(f"{FILE} is not downloaded yet, and offline mode is on, as with HF_HUB_OFFLINE")
    endpoint = (os.environ.get("MODELSCOPE_ENDPOINT") or "https://modelscope.cn").rstrip("/")
    url = f"{endpoint}/api/v1/models/{CAMPPLUS}/repo?Revision={REVISION}&FilePath={FILE}"
    content = bytearray()
    try:
        # This client follows the proxy settings, and adds no token.
        with get_session().stream("GET", url, timeout=TIMEOUT) as response:
            response.raise_for_status()
            for part in response.iter_bytes(1 << 18):
                content += part
                if len(content) > SIZE:
                    break
                if progress:
                    progress(len(content), SIZE)
    except Exception as error:  # the client's errors share no base class
        raise ConversionError(f"{endpoint} did not give {FILE}: {reason(error)}") from error
    if hashlib.sha256(content).hexdigest() != SHA256:
        raise ConversionError(f"{FILE} from {endpoint} does not have the known hash, and was thrown away")
    return bytes(content)
