import pytest
from serving import MOONSHINE, MOSS, WHISPER, serve


@pytest.fixture(scope="session")
def server():
    with serve([MOONSHINE, WHISPER, MOSS]) as running:
        yield running
