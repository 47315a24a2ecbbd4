"""The rows of the speed table. Each varies one thing from Q8_0, 11 s, two threads and the library."""

from dataclasses import dataclass, replace

ORT, CPP, FW, OV = "onnxruntime", "transcribe-cpp", "faster-whisper", "openvino"
V2, MOSS = "random-streaming-tiny", "random-moss-full"
TURBO = "whisper-large-v3-turbo"
PARAKEET = "parakeet-tdt-0.6b-v3"
FLOATS = ("F32", "F16", "BF16")


@dataclass(frozen=True)
class Row:
    model: str
    peers: tuple[str, ...]
    weights: str = "Q8_0"
    audio: str = "11 s"
    threads: int = 2
    way: str = "library"
    """Or batch, cold, stream, server; or cold/warm, where the peer is warm."""
    option: str = ""
    """Or word times, beam 5."""
    tokens: int = 0
    """For MOSS, whose random weights never stop."""
    target: float = 1

    def __str__(self) -> str:
        work = ", ".join(filter(None, [self.way, self.option, f"{self.tokens} tokens" * (self.tokens > 0)]))
        return f"{self.model} | {self.weights} | {self.audio} | {self.threads} | {work}"


def types(usual: Row, names: str = "F32 F16 Q5_K_M Q4_K_M") -> list[Row]:
    """ONNX Runtime's files are 8-bit, so it is no peer for floats."""
    return [
        replace(usual, weights=name, peers=tuple(p for p in usual.peers if p != ORT or name not in FLOATS))
        for name in names.split()
    ]


def uses(
    usual: Row, ways: str = "cold server stream", options: tuple[str, ...] = ("word times", "beam 5")
) -> list[Row]:
    rows = [replace(usual, audio="2 s"), replace(usual, threads=1)]
    return rows + [replace(usual, way=way) for way in ways.split()] + [replace(usual, option=o) for o in options]


def all_rows() -> list[Row]:
    tiny, base, v2 = Row("moonshine-tiny", (ORT, CPP)), Row("moonshine-base", (ORT, CPP)), Row(V2, (CPP,))
    whisper, small = Row("whisper-tiny", (FW, CPP)), Row("whisper-small", (FW, CPP))
    turbo = Row(TURBO, (FW, OV))
    moss = Row(MOSS, (CPP,), tokens=256)
    parakeet = Row(PARAKEET, (ORT,), target=1.2)
    # Some rows leave out a peer that takes minutes there, and is the slower on other rows.
    return [
        replace(tiny, audio="test-clean", target=3.5),
        replace(tiny, audio="test-clean", way="batch", peers=(ORT,), target=3.5),
        replace(tiny, audio="chapters", peers=(ORT,), target=3),
        replace(tiny, audio="1 hour", way="cold", peers=(ORT,)),
        replace(tiny, way="cold/warm"),
        tiny,
        replace(tiny, audio="1 s"),
        *uses(tiny),
        *types(tiny),
        replace(base, audio="test-clean", peers=(CPP,), target=4),
        base,
        v2,
        replace(v2, audio="1 minute"),
        replace(v2, audio="1 s"),
        *uses(v2, ways="cold stream"),
        *types(v2),
        replace(whisper, target=2),
        replace(whisper, audio="chapters", target=2),
        replace(whisper, audio="1 hour", way="cold"),
        replace(whisper, audio="1 s"),
        *uses(whisper),
        replace(small, audio="under 8 s", peers=(FW, CPP, OV), target=5),
        replace(small, peers=(FW, CPP, OV), target=3),
        replace(small, audio="chapters", peers=(FW,), target=2),
        replace(small, audio="a chapter", peers=(OV,), target=2),
        replace(small, audio="2 s"),
        *types(small),
        replace(turbo, audio="under 8 s", target=5),
        replace(turbo, target=3),
        replace(turbo, audio="a chapter", target=1.8),
        *(replace(parakeet, audio=audio) for audio in ("2 s", "11 s", "chapters")),
        *(replace(parakeet, audio=audio, peers=(CPP,), target=3) for audio in ("2 s", "11 s", "chapters")),
        replace(parakeet, audio="1 hour", way="cold", target=1),
        replace(parakeet, audio="test-clean", way="batch", target=1),
        replace(parakeet, threads=1, target=1),
        *(replace(parakeet, way=way, target=1) for way in ("cold", "server", "stream")),
        *types(replace(parakeet, peers=(ORT, CPP), target=1), "F32 F16 Q4_K_M"),
        replace(moss, tokens=48, target=2),
        replace(moss, audio="2 minutes", tokens=600, target=2),
        *uses(moss, ways="cold", options=()),
        *types(moss, "F32 F16 BF16 Q5_K_M Q4_K_M"),
    ]
