"""Makes the goldens of Silero VAD, from the ONNX model in its makers' wheel.

Needs: pip install onnx onnxruntime safetensors soundfile && pip install --no-deps -r vendor/silero-vad.txt
"""

from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import soundfile
from safetensors.numpy import save_file

ROOT = Path(__file__).parent.parent
FRAME, CONTEXT = 512, 64
EVERY = 40
"""Every probability is kept, and the other tensors of every 40th frame."""
FEATURES = {
    "stft": "/stft/Sqrt_output_0",
    "conv1": "/Relu_output_0",
    "conv2": "/Relu_1_output_0",
    "conv3": "/Relu_2_output_0",
    "conv4": "/Relu_3_output_0",
}
LSTM = "/recurrent/LSTM_output_0"


def main() -> None:
    model = onnx.load(str(distribution("silero-vad").locate_file("silero_vad/data/silero_vad_16k_sequence.onnx")))
    outputs = [model.graph.output[0].name, LSTM, *FEATURES.values()]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs[1:])
    pcm = np.pad(soundfile.read(ROOT / "samples/harbour.wav", dtype="float32")[0], (CONTEXT, 0))
    frames = np.lib.stride_tricks.sliding_window_view(pcm, CONTEXT + FRAME)[::FRAME]
    state = np.zeros((1, 1, 128), np.float32)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    probability, lstm, *features = session.run(outputs, {"input": frames, "h": state, "c": state})

    # Ours are laid out as position, frame, channel.
    gates = {name: values[::EVERY].transpose(2, 0, 1) for name, values in zip(FEATURES, features, strict=True)}
    gates |= {"lstm": lstm[::EVERY], "probability": probability}
    folder = ROOT / "goldens/silero-vad"
    folder.mkdir(exist_ok=True)
    save_file({name: np.ascontiguousarray(values) for name, values in gates.items()}, folder / "gates.safetensors")


if __name__ == "__main__":
    main()
