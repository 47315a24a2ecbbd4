"""CAM++ in its makers' torch code, which the folder must hold as `camplusplus.py`, on torchaudio's Kaldi features."""

import runpy
from pathlib import Path

import numpy as np
import torch
from references import Reference


def frames(x: torch.Tensor) -> torch.Tensor:
    """A row for each frame. An image has each bin's channels side by side."""
    return x[0].permute(2, 1, 0).flatten(1) if x.ndim == 4 else x[0].T


@torch.no_grad()
def campplus(folder: Path, pcm: np.ndarray) -> Reference:
    from torchaudio.compliance import kaldi

    model = runpy.run_path(str(folder / "camplusplus.py"))["CAMPPlus"](embedding_size=192).eval()
    model.load_state_dict(torch.load(folder / "campplus_cn_en_common.pt", weights_only=True))
    head, body, reference = model.head, model.xvector, Reference()
    reference.after(head.bn1, "spk.head.conv1.out", lambda x: frames(x.relu()))
    for i, block in enumerate([*head.layer1, *head.layer2]):
        reference.after(block, f"spk.head.block.{i}.out", frames)
    reference.after(head.bn2, "spk.head.out", lambda x: frames(x.relu()))
    reference.after(body.tdnn, "spk.tdnn.out", frames)
    for i, block in enumerate([body.block1, body.block2, body.block3]):
        reference.after(block, f"spk.block.{i}.out", frames)
    reference.after(body.out_nonlinear, "spk.frames", frames)
    reference.after(body.stats, "spk.statistics")
    # senko's copy of the code has a ReLU after this, which the makers' has not.
    reference.after(body.dense.nonlinear.batchnorm, "spk.embedding")

    features = kaldi.fbank(torch.tensor(pcm)[None], num_mel_bins=80, dither=0)
    features -= features.mean(0)
    reference.keep("spk.fbank", features)
    model(features[None])
    return reference
