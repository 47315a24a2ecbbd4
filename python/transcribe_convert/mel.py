"""The keys and tensors of Whisper's log-mel front end."""

import numpy as np

from .checkpoint import ConversionError
from .schema import Keys, Tensor, prefixed

RATE, FFT, HOP = 16000, 400, 160


def slaney_filters(count: int) -> np.ndarray:
    """Triangles of equal area, evenly spaced on a scale that is linear up to 1 kHz, then logarithmic."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2000) / step, count + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp((mels - 15) * step))[:, None]
    low, middle, high = edges[:-2], edges[1:-1], edges[2:]
    bins = np.fft.rfftfreq(FFT, 1 / RATE)
    triangles = np.minimum((bins - low) / (middle - low), (high - bins) / (high - middle))
    return np.asarray(triangles.clip(min=0) * 2 / (high - low))


def mel_frontend(encoder: Keys, normalize: str, filters: np.ndarray | None = None) -> tuple[Keys, list[Tensor]]:
    mels, frames = encoder["num_mel_bins"], 2 * encoder["max_source_positions"]
    filters = slaney_filters(mels) if filters is None else filters
    if filters.shape != (mels, FFT // 2 + 1):
        raise ConversionError(f"mel_filters has shape {list(filters.shape)}, not {[mels, FFT // 2 + 1]}")
    keys = {
        "type": "mel",
        "num_mels": mels,
        "sample_rate": RATE,
        "n_fft": FFT,
        "win_length": FFT,
        "hop_length": HOP,
        "window": "hann_periodic",
        "normalize": normalize,
        "dither": 0.0,
        "pre_emphasis": 0.0,
        "f_min": 0.0,
        "f_max": RATE / 2,
        "pad_mode": "reflect",
        "center": True,
        "mel_norm": "slaney",
        "chunk_length": frames * HOP // RATE,
        "n_samples": frames * HOP,
        "nb_max_frames": frames,
    }
    tables = {"frontend.mel_filterbank": filters, "frontend.window": np.hanning(FFT + 1)[:-1]}
    return prefixed("stt.frontend", keys), [Tensor(name, "", table.shape, table) for name, table in tables.items()]
