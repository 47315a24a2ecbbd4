"""Word error rate of JSON lines ({"file", "text"}) against a manifest (path, tab, reference).

Both sides pass through Whisper's English normaliser, as published figures do.

Usage: wer.py MANIFEST.tsv < results.jsonl
"""

import json
import sys
from pathlib import Path

import jiwer
from whisper_normalizer.english import EnglishTextNormalizer

normalise = EnglishTextNormalizer()


def read_manifest(path: Path) -> dict[Path, str]:
    rows = (line.split("\t") for line in path.read_text(encoding="utf-8").splitlines())
    return {path.parent / file: text for file, text in rows}


def wer(references: dict[Path, str], heard: dict[Path, str]) -> float:
    """In percent. Files are matched by name without extension; a missing one counts as empty."""
    by_name = {file.stem: text for file, text in heard.items()}
    hypotheses = [normalise(by_name.get(file.stem, "")) for file in references]
    return 100 * float(jiwer.wer([normalise(text) for text in references.values()], hypotheses))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    texts = {Path(row["file"]): row["text"] for row in map(json.loads, sys.stdin) if "file" in row}
    print(f"{wer(read_manifest(Path(sys.argv[1])), texts):.2f}")
