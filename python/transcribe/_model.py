"""A model, and the ways to transcribe with it."""

from __future__ import annotations

import json
import os
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sized
from contextlib import closing
from pathlib import Path
from typing import Any, Literal, Unpack, overload

from . import _native
from ._audio import AudioInput, open_audio
from ._errors import Error, IncompleteError
from ._options import Options, to_json
from ._progress import Bar
from ._stream import Stream
from ._transcript import Segment, Transcript

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_native.after_fork)


class Model:
    """A model with the threads to run it. Threads can share one, and their recordings are decoded together.

    It pickles as its name and its settings. After that or a fork, it is loaded anew at its first use.
    """

    def __init__(
        self,
        name: str | os.PathLike[str] | None = None,
        *,
        speaker_model: str | os.PathLike[str] | None = None,
        threads: int = 0,
        batch_size: int = 0,
        backend: Literal["auto", "cpu", "cuda", "metal"] = "auto",
        device: int | None = None,
        cache: str | os.PathLike[str] | None = None,
        token: str | None = None,
        offline: bool = False,
        progress: bool = False,
    ) -> None:
        """Loads a model, after downloading and converting it if need be.

        Args:
            name: A GGUF file, a name from `transcribe-cli models`, or a checkpoint's hub id or folder. By
                default, parakeet-tdt-0.6b-v3.
            speaker_model: For `diarize`, CAM++ as a GGUF file or a checkpoint. By default, it is downloaded when it
                is first needed.
            threads: At most one for each core; 0 picks for you.
            batch_size: How many recordings `transcribe_all` works on at once; 0 picks for you.
            backend: `auto` takes a GPU, if this build and this machine have one.
            device: A number from `transcribe-cli --list-devices`.
            cache: The folder for models, in place of the hub's usual cache.
            token: For a private checkpoint, in place of the hub's usual token. It is not pickled.
            offline: Use only what is cached.
            progress: Show a bar while it downloads and converts.
        """
        self._name = _native.default_model() if name is None else _anchored(name)
        self._speaker_model = None if speaker_model is None else _anchored(speaker_model)
        self._cache = cache and os.path.abspath(cache)
        self._offline = offline
        self._machine: dict[str, Any] = dict(threads=threads, batch_size=batch_size, backend=backend, device=device)
        self._file: str | None = self._resolve(self._name, token, progress)
        self._loaded: tuple[int, _native.Session] | None = None
        if self._speaker_model is not None:
            self._resolve(self._speaker_model, token, progress)
        self._session()

    def _resolve(self, name: str, token: str | None = None, progress: bool = False) -> str:
        return os.path.abspath(model_file(name, progress, self._cache, token, self._offline))

    def _session(self) -> _native.Session:
        """This process's own."""
        if self._loaded is None or self._loaded[0] != os.getpid():
            self._file = self._file or self._resolve(self._name)
            session = _native.Session(self._file, **self._machine)
            if self._speaker_model is not None:
                session.load_speaker_model(self._resolve(self._speaker_model))
            self._loaded = os.getpid(), session
        return self._loaded[1]

    def _session_for(self, options: Options) -> _native.Session:
        """The same, with a speaker model if `options` need one."""
        session = self._session()
        if session.lacks_speaker_model(to_json(options)):
            session.load_speaker_model(self._resolve(_native.SPEAKER_MODEL))
        return session

    def __getstate__(self) -> dict[str, Any]:
        # It loads at its first use: an error while unpickling would make a process pool hang.
        return vars(self) | {"_file": None, "_loaded": None}

    def __repr__(self) -> str:
        return f"Model({self._name!r})"

    @property
    def name(self) -> str:
        """Its variant, such as `whisper-small`."""
        return self._session().name

    @property
    def languages(self) -> list[str]:
        """The codes of the languages that it knows; empty if its file does not say."""
        return self._session().languages

    def transcribe(
        self,
        audio: AudioInput,
        *,
        sample_rate: int | None = None,
        track: int | str | None = None,
        progress: bool = False,
        **options: Unpack[Options],
    ) -> Transcript:
        """Transcribes a recording of any length.

        Args:
            audio: A path, a file's bytes, a binary file object, or an array, which is read in place.
            sample_rate: That of an array.
            track: A file's audio track, by its number from 1 or its language.
            progress: Show a bar.
            options: See `Options`.

        Raises:
            IncompleteError: If any speech is missing. It carries the rest.
        """
        job = self._submit(open_audio(audio, sample_rate, track, borrows=True), options)
        [(kind, content)] = deque(_events(job, progress), maxlen=1)
        return _whole(_outcome(kind, content))

    def segments(
        self,
        audio: AudioInput,
        *,
        sample_rate: int | None = None,
        track: int | str | None = None,
        progress: bool = False,
        **options: Unpack[Options],
    ) -> Generator[Segment, None, None]:
        """Like `transcribe`, but gives each segment as it is decoded. Leaving the loop cancels the work.

        If any speech is missing, `IncompleteError` follows the last segment.
        """
        return self._segments(open_audio(audio, sample_rate, track, borrows=False), progress, options)

    def _segments(self, audio: _native.Audio, progress: bool, options: Options) -> Generator[Segment, None, None]:
        return _segments(_events(self._submit(audio, options), progress))

    def _submit(self, audio: _native.Audio, options: Options) -> _native.Job:
        return self._session_for(options).submit(audio, to_json(options))

    @overload
    def transcribe_all(
        self,
        inputs: Iterable[AudioInput],
        *,
        sample_rate: int | None = None,
        track: int | str | None = None,
        progress: bool = False,
        return_exceptions: Literal[False] = False,
        **options: Unpack[Options],
    ) -> Generator[Transcript, None, None]: ...

    @overload
    def transcribe_all(
        self,
        inputs: Iterable[AudioInput],
        *,
        sample_rate: int | None = None,
        track: int | str | None = None,
        progress: bool = False,
        return_exceptions: Literal[True],
        **options: Unpack[Options],
    ) -> Generator[Transcript | Error, None, None]: ...

    def transcribe_all(
        self,
        inputs: Iterable[AudioInput],
        *,
        sample_rate: int | None = None,
        track: int | str | None = None,
        progress: bool = False,
        return_exceptions: bool = False,
        **options: Unpack[Options],
    ) -> Generator[Transcript | Error, None, None]:
        """Transcribes many recordings together, which is faster than one by one, and gives their results in order.

        An input is taken only when there is room for it, so `inputs` may be endless. A recording that fails or
        is incomplete raises in its turn; with `return_exceptions`, its error is its result, and the rest go on.
        """
        if isinstance(inputs, str | bytes | bytearray | os.PathLike) or hasattr(inputs, "read"):
            raise TypeError("transcribe_all takes many recordings; for one, call transcribe")
        batch = self._session_for(options).batch(to_json(options))
        total = len(inputs) if isinstance(inputs, Sized) else None

        def results() -> Generator[Transcript | Error, None, None]:
            with closing(batch), Bar(progress, unit=" recordings") as bar:
                for done, outcome in enumerate(_outcomes(batch, iter(inputs), sample_rate, track), 1):
                    bar(done, total)
                    yield outcome if return_exceptions else _whole(outcome)

        return results()

    def stream(
        self,
        *,
        sample_rate: int = 16_000,
        partial_interval: float | None = None,
        ends_at_pauses: bool = True,
        endpoint_pause: float | None = None,
        **options: Unpack[Options],
    ) -> Stream:
        """Starts a stream of live speech.

        Args:
            sample_rate: That of the samples that it will be fed.
            partial_interval: Seconds of audio between two partials: 0.24 by default, and `math.inf` for none.
            ends_at_pauses: If false, only `finish` and length end an utterance.
            endpoint_pause: Seconds of pause that end one, from 0.2 to 5; 0.7 by default.
            options: See `Options`.
        """
        settings = sample_rate, partial_interval, ends_at_pauses, endpoint_pause
        return Stream(self._session().stream(to_json(options), *settings))


def model_file(
    name: str | os.PathLike[str] | None,
    progress: bool = False,
    cache: str | os.PathLike[str] | None = None,
    token: str | None = None,
    offline: bool = False,
) -> Path:
    """It is downloaded if need be."""
    name = _native.default_model() if name is None else os.fspath(name)
    with Bar(progress, unit="B", unit_scale=True) as bar:
        return _native.resolve(name, cache, token, offline, bar)


def _anchored(name: str | os.PathLike[str]) -> str:
    """A path becomes absolute, so that it outlasts a change of folder."""
    name = os.fspath(name)
    return os.path.abspath(name) if os.path.isfile(name) or os.sep in name and os.path.isdir(name) else name


def _events(job: _native.Job, progress: bool) -> Generator[tuple[str, Any], None, None]:
    """The job's segments, and then its outcome."""
    with closing(job), Bar(progress, unit="s", unit_scale=True) as bar:
        while (event := job.next_event())[0] in ("segment", "progress"):
            if event[0] == "progress":
                bar(*event[1])
            else:
                yield event
    yield event


def _segments(events: Generator[tuple[str, Any], None, None]) -> Generator[Segment, None, None]:
    with closing(events):
        for kind, content in events:
            if kind == "segment":
                yield Segment._parse(json.loads(content))
            else:
                _whole(_outcome(kind, content))


def _outcomes(
    batch: _native.Batch, inputs: Iterator[AudioInput], sample_rate: int | None, track: int | str | None
) -> Iterator[Transcript | Error]:
    """One for each input. If `inputs` itself fails, that is raised after the results of those before."""
    # For each input that has no result yet: why it did not open, or None if it is in the batch.
    waiting: deque[Error | None] = deque()
    ending: Exception | None = None
    while waiting or ending is None:
        if waiting and (error := waiting[0]):
            waiting.popleft()
            yield error
        elif event := batch.next_result(has_more=ending is None):
            waiting.popleft()
            yield _outcome(*event)
        else:
            try:
                waiting.append(_push(batch, next(inputs), sample_rate, track))
            except Exception as raised:
                ending = raised
    if not isinstance(ending, StopIteration):
        raise ending


def _push(batch: _native.Batch, audio: AudioInput, sample_rate: int | None, track: int | str | None) -> Error | None:
    """An input that is an error, as of a download, keeps its turn among the results."""
    if isinstance(audio, Error):
        return audio
    try:
        batch.push(open_audio(audio, sample_rate, track, borrows=False))
    except Error as error:
        return error
    return None


def _outcome(kind: str, content: Any) -> Transcript | Error:
    if kind == "failed":
        return content
    result = Transcript._parse(json.loads(content))
    return IncompleteError(result) if result.gaps else result


def _whole(outcome: Transcript | Error) -> Transcript:
    if isinstance(outcome, Error):
        raise outcome
    return outcome
