"""The official client, validating strictly, against the real server."""

import json
from itertools import groupby

import numpy as np
import openai
import pytest
from openai.types.audio import TranscriptionStreamEvent
from pydantic import TypeAdapter
from serving import (
    CLIP,
    GERMAN,
    MOONSHINE,
    MOSS,
    MURMUR,
    PCM,
    SPEAKER_MODEL,
    WHISPER,
    WORDS,
    cli,
    serve,
    talk,
    wav,
    words,
)


@pytest.mark.parametrize("model", [MOONSHINE, WHISPER])
def test_every_format_gives_what_the_command_line_gives(server, model):
    def create(response_format, **more):
        return server.client.audio.transcriptions.create(
            file=CLIP, model=model, response_format=response_format, **more
        )

    for name in ("text", "srt", "vtt"):
        assert create(name) == cli(model, CLIP, "--format", name)
    expected = json.loads(cli(model, CLIP, "--format", "json", "--timestamps", "word"))
    assert create("json").text == expected["text"]
    verbose = create("verbose_json")
    assert (verbose.text, verbose.language, verbose.words) == (expected["text"], "en", None)
    assert all(s.tokens and -1 < s.avg_logprob < 0 and s.compression_ratio > 0.5 for s in verbose.segments)
    timed = create("verbose_json", timestamp_granularities=["word", "segment"])
    assert [(w.word, w.start) for w in timed.words] == [
        (w["word"], w["start"]) for s in expected["segments"] for w in s["words"]
    ]
    assert create("verbose_json", timestamp_granularities=["word"]).segments is None


@pytest.mark.parametrize(
    ("fields", "chosen"),
    [
        ({}, WHISPER),
        ({"language": "de"}, WHISPER),
        ({"language": "en"}, MOONSHINE),
        ({"languages": ["en"]}, MOONSHINE),
        ({"languages": ["en", "de"]}, WHISPER),
        ({"language": "en", "prompt": "A story."}, WHISPER),
        ({"response_format": "diarized_json", "file": talk("swapped")[0]}, MOSS),
    ],
)
def test_a_name_of_openais_means_the_first_model_that_suits(server, fields, chosen):
    create = server.client.audio.transcriptions.with_raw_response.create
    assert create(**({"file": CLIP, "model": "whisper-1"} | fields)).headers["x-model"] == chosen


def test_german_is_read_and_possible_languages_limit_the_detection(server):
    def create(**fields):
        return server.client.audio.transcriptions.create(file=GERMAN, model="gpt-transcribe", **fields)

    assert words(create().text).startswith("guten morgen")
    assert [create(languages=codes).languages[0].code for codes in (["fr", "de"], ["nl", "ja"])] == ["de", "nl"]


def test_the_threshold_of_a_chunking_strategy_moves_the_vad(server):
    def create(**fields):
        return server.client.audio.transcriptions.create(file=wav(MURMUR), model=WHISPER, **fields).text

    assert create(chunking_strategy="auto") == create() != ""
    assert create(chunking_strategy={"type": "server_vad", "threshold": 1}) == ""
    assert create(extra_body={"chunking_strategy": '{"type": "server_vad", "threshold": 1}'}) == ""


def test_channels_can_be_speakers(server):
    call = np.zeros((len(PCM), 2), np.int16)
    call[:47_000, 0], call[47_000:, 1] = PCM[:47_000], PCM[47_000:]
    fields = {"separate_channels": True, "speaker_names": ["Agent", "Caller"]}
    turns = server.client.audio.transcriptions.create(
        file=wav(call), model=MOONSHINE, response_format="diarized_json", extra_body=fields
    ).segments
    assert [speaker for speaker, _ in groupby(turn.speaker for turn in turns)] == ["Agent", "Caller"]
    assert words(turns[0].text) == "the morning train left the station at seven"


def test_litellm(server, monkeypatch):
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    import litellm

    where = {"api_base": f"{server.url}/v1", "api_key": "unused"}
    for model in ("whisper-1", "gpt-4o-transcribe", MOONSHINE):
        with CLIP.open("rb") as file:
            assert words(litellm.transcription(f"openai/{model}", file, **where).text) == WORDS
    with GERMAN.open("rb") as file:
        assert words(litellm.transcription("openai/whisper-1", file, language="de", **where).text).startswith("guten")
    # Older versions refuse a fraction.
    raw = server.client.audio.transcriptions.with_raw_response.create(file=CLIP, model=MOONSHINE)
    assert '"seconds":11}' in raw.text


def test_with_a_speaker_model_any_model_gives_diarized_json():
    file, _ = talk("swapped")
    with serve([WHISPER], SPEAKER_MODEL) as server:

        def create(**fields):
            create = server.client.audio.transcriptions.create
            return create(file=file, model="gpt-4o-transcribe-diarize", response_format="diarized_json", **fields)

        def speakers(**fields):
            return [speaker for speaker, _ in groupby(turn.speaker for turn in create(extra_body=fields).segments)]

        assert speakers() == ["S1", "S2", "S1"]
        assert speakers(speaker_names=["Ann", "Bo"]) == ["Ann", "Bo", "Ann"]
        assert speakers(speakers=1) == ["S1"]
        streamed = [event.speaker for event in create(stream=True) if event.type == "transcript.text.segment"]
        assert streamed == [turn.speaker for turn in create().segments]
        with pytest.raises(openai.BadRequestError, match="whole number"):
            speakers(speakers="two")


def test_diarized_json_and_a_prompt_that_is_only_hotwords(server, tmp_path):
    file, expected = talk("swapped")
    create = server.client.audio.transcriptions.create
    turns = create(file=file, model=MOSS, response_format="diarized_json").segments
    assert [(t.speaker, t.start, t.text) for t in turns] == [
        (f"S{s['speaker']}", s["start"], s["text"]) for s in expected
    ]

    def outcome(**hints):
        try:
            return create(file=file, model=MOSS, **hints).text
        except openai.UnprocessableEntityError as error:
            return error.body["partial"]["raw_text"]

    assert outcome(prompt="Ada, Bo") == outcome(keywords=["Ada", "Bo"]) != outcome()


def test_translation_language_prompt_and_keywords(server):
    audio, german = server.client.audio, GERMAN
    assert words(audio.translations.create(file=german, model=WHISPER).text).startswith("good morning")
    verbose = audio.translations.create(file=german, model="whisper-1", response_format="verbose_json")
    assert {verbose.language, *(segment.language for segment in verbose.segments)} == {"en"}
    for tag, language in [(openai.omit, "de"), ("nl-NL", "nl")]:
        answer = audio.transcriptions.create(file=german, model=WHISPER, language=tag, response_format="verbose_json")
        assert answer.language == language
    usual = audio.transcriptions.create(file=CLIP, model=WHISPER).text
    prompt = "well we left at six and came back at seven and then we went home"
    prompted = audio.transcriptions.create(file=CLIP, model=WHISPER, prompt=prompt, temperature=0).text
    assert "at seven" in prompted and prompted != usual
    assert audio.transcriptions.create(file=CLIP, model=WHISPER).text == usual, "the prompt carried over"
    assert "harbor" in audio.transcriptions.create(file=CLIP, model=MOONSHINE, keywords=["harbor"]).text
    assert "harbour" in audio.transcriptions.create(file=CLIP, model=MOONSHINE, prompt="Hello.").text


@pytest.mark.parametrize(("model", "name"), [(MOONSHINE, "json"), (MOSS, "diarized_json")])
def test_deltas_join_up_to_the_transcript(server, model, name):
    file = talk("long")[0] if model == MOSS else wav(np.tile(PCM, 4))
    events = list(server.client.audio.transcriptions.create(file=file, model=model, response_format=name, stream=True))
    for event in events:
        TypeAdapter(TranscriptionStreamEvent).validate_python(event.to_dict())
    deltas = [event.delta for event in events if event.type == "transcript.text.delta"]
    assert len(deltas) > 2
    assert "".join(deltas) == events[-1].text == server.client.audio.transcriptions.create(file=file, model=model).text
    assert sum(event.type == "transcript.text.segment" for event in events) == (10 if model == MOSS else 0)


def test_models_health_and_metrics(server):
    assert [model.id for model in server.client.models.list()] == [MOONSHINE, WHISPER, MOSS]
    assert server.client.models.retrieve(WHISPER).id == WHISPER
    assert server.request("/health") == (200, '{"status":"ok"}')
    before = server.metric("audio_seconds_total")
    assert words(server.client.audio.transcriptions.create(file=CLIP, model=MOONSHINE).text) == WORDS
    assert server.metric("audio_seconds_total") - before == pytest.approx(10.379, abs=0.001)


@pytest.mark.parametrize(
    ("changes", "error", "cause"),
    [
        ({"model": "target/test-models/moonshine-base-Q8_0.gguf"}, openai.NotFoundError, "no such model"),
        ({"file": ("a.wav", b"not sound" * 99)}, openai.BadRequestError, "not audio"),
        ({"file": ("a.wav", b"")}, openai.BadRequestError, "empty"),
        ({"language": "de"}, openai.BadRequestError, "does not know the language"),
        ({"temperature": 7}, openai.BadRequestError, "from 0 to 1"),
        ({"response_format": "diarized_json"}, openai.BadRequestError, "does not tell speakers"),
        ({"extra_body": {"speakers": 2}}, openai.BadRequestError, "need diarized_json"),
        ({"known_speaker_names": ["Ann"]}, openai.BadRequestError, "not matched with samples"),
        ({"include": ["logprobs"]}, openai.BadRequestError, "not logprobs"),
        ({"chunking_strategy": {"type": "server_vad", "silence_duration_ms": 9}}, openai.BadRequestError, "silence_du"),
        ({"chunking_strategy": {"type": "server_vad", "threshold": 2}}, openai.BadRequestError, "from 0 to 1"),
        ({"extra_body": {"lanugage": "de"}}, openai.BadRequestError, "lanugage is not supported"),
        ({"model": "whisper-1", "language": "Klingon"}, openai.BadRequestError, "tiny does not.*base does not"),
        ({"model": WHISPER, "language": "de", "languages": ["fr"]}, openai.BadRequestError, "name either"),
        ({"response_format": "xml"}, openai.BadRequestError, "unknown variant"),
        ({"file": ("cut.wav", CLIP.read_bytes()[:170_000])}, openai.UnprocessableEntityError, "cut short"),
    ],
)
def test_errors_have_openais_shape(server, changes, error, cause):
    with pytest.raises(error, match=cause) as caught:
        server.client.audio.transcriptions.create(**({"file": CLIP, "model": MOONSHINE} | changes))
    assert {"message", "type", "param", "code"} <= set(caught.value.body)


def test_an_incomplete_stream_ends_in_an_error_after_its_text(server):
    events = server.client.audio.transcriptions.create(
        file=("cut.wav", CLIP.read_bytes()[:170_000]), model=MOONSHINE, stream=True
    )
    assert next(events).delta.startswith("The morning")
    with pytest.raises(openai.APIError, match="incomplete"):
        next(events)
