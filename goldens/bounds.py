"""The bounds for F32 weights. None is fitted to our own output.

Each is three times what transcribe.cpp allows itself or, where its tables have no figure, ten times
the formula that it starts from. Lookups must match exactly.
"""

import numpy as np

Table = dict[str, tuple[float, float]]
"""The largest and the mean absolute difference, by gate."""

LOOKUPS = ("enc.audio.in", "enc.pos_emb", "adapter.pos_emb", "dec.token_emb", "dec.pos_emb", "dec.embed_sum")

TABLES: dict[str, Table] = {
    "moonshine": {
        "enc.conv1.out": (7.9e-5, 1.7e-6),
        "enc.groupnorm.out": (1.3e-4, 2.9e-6),
        "enc.conv2.out": (7.9e-4, 2.3e-5),
        "enc.conv3.out": (7.0e-4, 1.9e-5),
        "enc.block.0.out": (1.3e-3, 3.6e-5),
        "enc.block.3.out": (3.6e-3, 1.3e-4),
        "enc.block.5.out": (2.7e-2, 6.3e-4),
        "enc.block.7.out": (4.3e-2, 5.6e-4),
        "enc.final": (2.5e-4, 5.5e-6),
        "dec.block.0.out": (5.2e-4, 1.6e-5),
        "dec.block.5.out": (3.9e-3, 1.9e-4),
        "dec.block.6.out": (7.7e-3, 4.2e-4),
        "dec.out_before_head": (2.3e-4, 8.5e-6),
        "dec.logits_raw": (1.3e-3, 7.2e-5),
        "dec.logits": (2.7e-3, 2.1e-4),
        "dec.logits_raw.gen20": (1.6e-3, 9.4e-5),
    },
    "moonshine_streaming": {
        "enc.embedder.cmvn.out": (2.2e-4, 9.9e-6),
        "enc.embedder.comp.out": (1.2e-4, 5.7e-6),
        "enc.embedder.linear.out": (2.8e-4, 6.0e-6),
        "enc.embedder.conv1.out": (1.1e-4, 3.1e-6),
        "enc.embedder.conv2.out": (9.4e-5, 1.9e-6),
        "enc.block.0.out": (1.1e-3, 1.2e-5),
        "enc.block.3.out": (1.7e-3, 4.2e-5),
        "enc.block.5.out": (6.1e-3, 2.2e-4),
        "enc.block.13.out": (5.5e-2, 1.6e-3),
        "enc.final": (2.6e-4, 8.8e-6),
        "adapter.out": (2.7e-4, 9.1e-6),
        "dec.block.0.out": (1.0e-3, 4.3e-5),
        "dec.block.5.out": (2.8e-3, 2.0e-4),
        "dec.block.9.out": (8.7e-3, 6.7e-4),
        "dec.out_before_head": (2.4e-4, 9.0e-6),
        "dec.logits_raw": (1.4e-3, 9.0e-5),
        "dec.logits": (2.6e-3, 2.0e-4),
        "dec.logits_raw.gen20": (1.8e-3, 1.2e-4),
    },
}

WHISPER_SIZES = {"whisper-tiny": 4, "whisper-base": 6, "whisper-small": 12}
"""Their layers, in the order of the columns below."""
WHISPER = {
    "enc.mel.in": [(6e-5, 3e-7), (4e-5, 6e-8), (4e-5, 6e-8)],
    "enc.conv1.out": [(3e-5, 2e-7), (9e-6, 1e-7), (9e-6, 8e-8)],
    "enc.conv2.out": [(3e-5, 4e-7), (3e-5, 4e-7), (4e-5, 5e-7)],
    "enc.embed.out": [(3e-5, 4e-7), (3e-5, 4e-7), (4e-5, 5e-7)],
    "enc.block.0.out": [(3e-5, 9e-7), (3e-5, 1e-6), (4e-5, 2e-6)],
    "enc.block.{last}.out": [(2e-2, 8e-6), (3e-2, 8e-6), (3e-2, 1e-5)],
    "enc.final": [(4e-3, 6e-6), (3e-3, 4e-6), (4e-3, 6e-6)],
    "dec.block.0.out": [(2e-5, 4e-7), (9e-6, 5e-7), (8e-6, 5e-7)],
    "dec.block.{last}.out": [(2e-4, 2e-6), (3e-4, 3e-6), (6e-4, 4e-6)],
    "dec.out_before_head": [(5e-4, 3e-5), (3e-4, 2e-5), (3e-4, 2e-5)],
    "dec.logits_raw": [(1e-4, 3e-5), (2e-4, 3e-5), (6e-5, 2e-5)],
    "dec.logits": [(2e-4, 4e-5), (8e-5, 2e-5), (2e-4, 3e-5)],
    "dec.logits_raw.gen20": [(8e-5, 2e-5), (2e-4, 8e-5), (4e-5, 2e-5)],
}
TABLES |= {
    variant: {name.format(last=layers - 1): columns[i] for name, columns in WHISPER.items()}
    for i, (variant, layers) in enumerate(WHISPER_SIZES.items())
}


def bound(family: str, variant: str, name: str, values: np.ndarray) -> dict[str, float]:
    table = TABLES.get(variant, TABLES.get(family, {}))
    # Parakeet computes its positions.
    is_lookup = name.startswith("dec.embed.") if family == "parakeet" else name in LOOKUPS
    if is_lookup:
        largest, mean = 0.0, 0.0
    elif name in table:
        largest, mean = (3 * limit for limit in table[name])
    else:
        largest = 10 * max(1e-4 * float(np.percentile(np.abs(values), 99)), 1e-6)
        mean = 10 * max(1e-5 * float(np.sqrt(np.square(values, dtype=np.float64).mean())), 1e-6)
    return {"max_abs": float(f"{largest:.3g}"), "mean_abs": float(f"{mean:.3g}")}
