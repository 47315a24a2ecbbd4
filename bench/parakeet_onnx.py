"""Exports Parakeet TDT for ONNX Runtime, as dynamic int8 in the quickest form that was found.

Usage: parakeet_onnx.py HUB_ID OUT_DIR
"""

import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from onnxruntime.quantization import QuantType, quantize_dynamic
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import ParakeetFeatureExtractor, ParakeetForTDT

SAMPLE_RATE = 16_000


def write_onnx(checkpoint: str, out: Path) -> None:
    model = ParakeetForTDT.from_pretrained(checkpoint, attn_implementation="eager")
    model.eval().requires_grad_(False)
    mels = model.config.encoder_config.num_mel_bins
    filters = ParakeetFeatureExtractor(feature_size=mels).mel_filters
    angles = torch.outer(torch.arange(257), torch.arange(400)).double() * (2 * torch.pi / 512)
    window = torch.hann_window(400, periodic=False)
    dft = (torch.cat([angles.cos(), angles.sin()]) * window).float()[:, None]

    class Front(nn.Module):
        def forward(self, samples: Tensor) -> Tensor:
            x = samples - 0.97 * F.pad(samples, (1, 0))[:, :-1]
            # Without the last frame, which is not valid, nothing downstream needs a mask.
            x = F.conv1d(x[:, None], dft, stride=160, padding=200)[..., :-1].square()
            x = (filters @ (x[:, :257] + x[:, 257:]) + 2**-24).log().transpose(1, 2)
            return (x - x.mean(1, keepdim=True)) / (x.std(1, keepdim=True) + 1e-5)

    class Convolution(nn.Module):
        """Pointwise steps as MatMul; depthwise in 2-D, where ONNX Runtime has a blocked kernel."""

        def __init__(self, old: Any) -> None:
            super().__init__()
            folded = nn.utils.fuse_conv_bn_eval(old.depthwise_conv, old.norm)
            # Parameters, because the quantizer passes over weights exported as constants.
            self.taps, self.shift = nn.Parameter(folded.weight[:, :, None]), folded.bias
            self.up = nn.Parameter(old.pointwise_conv1.weight[..., 0].T.contiguous())
            self.down = nn.Parameter(old.pointwise_conv2.weight[..., 0].T.contiguous())

        def forward(self, x: Tensor, attention_mask: None = None) -> Tensor:
            x = F.glu(x @ self.up)[:, None].permute(0, 3, 1, 2)
            x = F.conv2d(x, self.taps, self.shift, padding=(0, 4), groups=self.taps.shape[0])
            return F.silu(x.permute(0, 2, 3, 1)[:, 0]) @ self.down

    class Part(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = model

    class Encoder(Part):
        def forward(self, features: Tensor) -> Tensor:
            return model.encoder_projector(model.encoder(features).last_hidden_state)

    class Step(Part):
        def forward(self, frame: Tensor, token: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, ...]:
            x, (h, c) = model.decoder.lstm(model.decoder.embedding(token), (h, c))
            return model.joint(model.decoder.decoder_projector(x), frame), h, c

    def export(part: nn.Module, path: Path, inputs: dict[str, Tensor], varies: bool) -> None:
        axes = {name: {1: "time"} for name in inputs} if varies else None
        torch.onnx.export(
            part.eval(),
            tuple(inputs.values()),
            str(path),
            input_names=list(inputs),
            dynamic_axes=axes,
            opset_version=17,
            dynamo=False,
        )

    for layer in model.encoder.layers:
        layer.conv = Convolution(layer.conv)
    # Signed weights take the quicker kernel; without VNNI it saturates unless they are 7-bit.
    settings = {"op_types_to_quantize": ["MatMul", "LSTM"], "per_channel": True, "reduce_range": True}
    h, c = torch.zeros(2, model.config.num_decoder_layers, 1, model.config.decoder_hidden_size)
    step = {"frame": h[:1].clone(), "token": torch.tensor([[0]]), "h": h, "c": c}
    out.mkdir(parents=True, exist_ok=True)
    export(Front(), out / "front.onnx", {"samples": torch.randn(1, SAMPLE_RATE)}, True)
    for name, part, inputs in [
        ("encoder", Encoder(), {"features": torch.randn(1, 100, mels)}),
        ("decoder_joint", Step(), step),
    ]:
        with tempfile.TemporaryDirectory() as scratch:
            full = Path(scratch) / "full.onnx"
            export(part, full, inputs, name == "encoder")
            quantize_dynamic(full, out / f"{name}.int8.onnx", weight_type=QuantType.QInt8, **settings)
    for name in ("config.json", "tokenizer.json"):
        shutil.copy(hf_hub_download(checkpoint, name), out)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    write_onnx(sys.argv[1], Path(sys.argv[2]))
