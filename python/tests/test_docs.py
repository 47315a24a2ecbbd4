"""The Python examples of the README and the manual, with small models for the names that they use."""

import re
import shutil
import sys

import pytest
from conftest import CLIP, ROOT, TINY, WHISPER, run

PAGES = [ROOT / "README.md", ROOT / "docs/python.md"]
EXAMPLES = [
    pytest.param(example, id=f"{page.name}-{number}")
    for page in PAGES
    for number, example in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL), 1)
]


def test_there_are_examples():
    assert len(EXAMPLES) >= 6


@pytest.mark.parametrize("example", EXAMPLES)
def test_an_example_prints_the_words(example, tmp_path):
    # A file comes before a name.
    for name, file in {"parakeet-tdt-0.6b-v3": TINY, "moonshine-tiny": TINY, "small": WHISPER}.items():
        (tmp_path / name).symlink_to(file)
    (tmp_path / "calls").mkdir()
    for name in ("talk.m4a", "calls/first.wav"):
        shutil.copy(CLIP, tmp_path / name)
    result = run(sys.executable, "-c", example, cwd=tmp_path)
    assert result.returncode == 0 and "morning" in result.stdout, result.stderr
