import pytest
from serving import MOONSHINE, MOSS, WHISPER, serve


@pytest.fixture(scope="session")
def server():
    with serve([MOONSHINE, WHISPER, MOSS], "--wyoming-port=0") as running:
        yield running
