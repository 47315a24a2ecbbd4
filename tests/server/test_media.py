"""The sample, wrapped as editors, recorders and players do it. Needs ffmpeg and mkvmerge."""

import json
import os
import shutil
import signal
import socket
import subprocess
from dataclasses import dataclass
from pathlib import Path

import openai
import pytest
from serving import CLI, CLIP, MOONSHINE, ROOT, WORDS, eventually, gguf, words

PRELUDE = """
ff() { ffmpeg -nostdin -v error -y "$@"; }
half() { head -c $(($(wc -c <$1) / 2 + 7)) $1 >$OUT; }
zero() { cp $1 $OUT; dd if=/dev/zero of=$OUT bs=1 seek=$(($(wc -c <$1) / 3)) count=$2 conv=notrunc status=none; }
"""
# Four seconds more between the two sentences, in the times alone.
PAUSED = "-i s.wav -af 'asetnsamples=320,asetpts=PTS+gte(T\\,5)*4/TB'"
LATE = "-i v.mp4 -itsoffset 5 -i s.wav -c:v copy -ar 48000"
TRACKS = "-map 0 -map 1 -ar 48000 -metadata:s:0 language=ger -metadata:s:1 language=eng"
SECOND = f"-i o.flac -i s.wav {TRACKS} -disposition:0 0 -disposition:1 default"
AFTER_SILENCE = f"-f lavfi -t 10 -i anullsrc -i s.wav {TRACKS}"
FRAGMENTED = "-movflags empty_moov -frag_duration 2000000"
# Most of its bytes are video, so that is where a cut falls.
FILM = "-f lavfi -i color=s=160x120:d=11,noise=alls=90:allf=t -i s.wav -b:v 2M -ar 44100"
FILMS = {"ts": "mpegts", "m2ts": "mpegts -mpegts_m2ts_mode 1", "mpg": "mpeg", "flv": "flv"}
SIZED = ["aiff", "caf", "avi", "flv", "wma", "w64"]
SECOND_SENTENCE = WORDS[WORDS.index("by noon") :]
LAST_WORD = 9.95


@dataclass
class Case:
    name: str
    make: str
    delay: float = 0
    """By so many seconds the last word comes later than in the sample."""
    said: str = WORDS
    needs_ffmpeg: bool = False


def foreign(name, make, delay=0):
    return Case(name, make, delay, needs_ffmpeg=True)


WHOLE = [
    Case("laced-opus.mka", "ff -i s.wav s.opus && mkvmerge -q -o $OUT s.opus"),
    Case("laced-vorbis.mka", "ff -i s.wav -ar 44100 s.ogg && mkvmerge -q -o $OUT s.ogg"),
    Case("from-vorbis.opus", "ff -i s.wav -ar 44100 s.ogg && ff -i s.ogg $OUT"),
    Case("late.mp4", f"ff {LATE} $OUT", 5),
    Case("late.mkv", "mkvmerge -q -o $OUT v.mp4 --sync 0:5000 s.m4a", 5),
    Case("very-late.mkv", "mkvmerge -q -o $OUT v.mp4 --sync 0:90000 s.m4a", 90),
    Case("late-fragmented.mp4", f"ff {LATE} -movflags frag_keyframe+delay_moov $OUT", 5),
    Case("from-a-stream.webm", "ff -i s.wav -output_ts_offset 7200 $OUT"),
    Case("paused.webm", f"ff {PAUSED} -b:a 128k $OUT", 4),
    Case("paused.m4a", f"ff {PAUSED} $OUT", 4),
    Case("paused-fragmented.m4a", f"ff {PAUSED} {FRAGMENTED} $OUT", 4),
    Case("paused.opus", f"ff {PAUSED} -page_duration 20000 $OUT", 4),
    Case(
        "trimmed.mp4", "ff -i v.mp4 -i s.wav -c:v copy av.mp4 && ff -ss 5 -i av.mp4 -c copy $OUT", -5, SECOND_SENTENCE
    ),
    Case("joined.webm", "ff -i s.wav w.webm && cat w.webm w.webm >$OUT", 10.4, f"{WORDS} {WORDS}"),
    Case("joined-live.webm", "ff -i s.wav -f webm - >w.webm && cat w.webm w.webm >$OUT", 10.4, f"{WORDS} {WORDS}"),
    Case(
        "tracks-at-the-end.mka", "mkvmerge -q -o $OUT s.m4a && mkvpropedit -q $OUT -e track:1 -s name=$(seq -s. 3000)"
    ),
    Case("from-a-pipe.caf", "ff -i s.wav -f caf - | cat >$OUT"),
    Case("from-a-pipe.flac", "ff -i s.wav -f flac - | cat >$OUT"),
    Case("after-junk.mp3", "(head -c 999 /dev/zero; ff -i s.wav -id3v2_version 0 -f mp3 -) >$OUT"),
    Case("second-is-default.mp4", f"ff {SECOND} $OUT"),
    Case("second-is-default.mkv", f"ff {SECOND} $OUT"),
    Case("first-is-silent.mp4", f"ff {AFTER_SILENCE} $OUT"),
    Case("first-is-silent.ogg", f"ff {AFTER_SILENCE} $OUT"),
    Case("late.ogv", "ff -i v.mp4 -itsoffset 5 -i s.wav -c:v libtheora -c:a libvorbis $OUT", 5),
    Case("of-unknown-length.ismv", "ff -i s.wav -frag_duration 2000000 $OUT"),
    foreign("long-pause.ts", f"ff -i v.mp4 {PAUSED.replace('*4', '*12')} -c:v copy -ar 48000 -c:a ac3 $OUT", 12),
    foreign("late.mpg", "ff -i v.mp4 -itsoffset 5 -i s.wav -ar 48000 $OUT", 5),
    foreign("very-late-ac3.mp4", "ff -itsoffset 90 -i s.wav -ar 48000 -c:a ac3 $OUT", 90),
    foreign("from-a-pipe.wav", "ff -i s.wav -c:a g722 -f wav - | cat >$OUT"),
    foreign("lossless.wv", "ff -i s.wav $OUT"),
    foreign("first-is-silent.ts", f"ff {AFTER_SILENCE} $OUT"),
    foreign("second-is-default-ac3.mkv", f"ff {SECOND} -c:1 ac3 $OUT"),
    foreign("surround.m4a", "ff -i s.wav -af 'pan=5.1|FC=c0' $OUT"),
    foreign("late-ac3.mkv", f"ff {LATE} -c:a ac3 $OUT", 5),
    foreign("late-eac3.mp4", f"ff {LATE} -c:a eac3 $OUT", 5),
    foreign("late.ts", f"ff {LATE} -c:a ac3 $OUT", 5),
    foreign("paused-ac3.mkv", f"ff {PAUSED} -ar 48000 -c:a ac3 $OUT", 4),
    foreign("camcorder.m2ts", "ff -i s.wav -ar 48000 -c:a aac $OUT"),
    foreign("capture.ts", "ff -i v.mp4 -i s.wav -c:v copy -ar 48000 t.ts && tail -c +100 t.ts >$OUT"),
    foreign("old.avi", "ff -i v.mp4 -i s.wav -c:a mp3 $OUT"),
    foreign("clip.flv", "ff -i s.wav -ar 44100 $OUT"),
    foreign("dictaphone.wma", "ff -i s.wav $OUT"),
    foreign("pbx.wav", "ff -i s.wav -c:a g722 $OUT"),
    foreign("studio.w64", "ff -i s.wav $OUT"),
    foreign("bare.eac3", "ff -i s.wav -ar 48000 $OUT"),
]
CUT = [
    Case("fragmented.m4a", f"ff -i s.m4a -c copy {FRAGMENTED} f.m4a && half f.m4a"),
    Case("sized.webm", "ff -i s.wav w.webm && half w.webm"),
    Case("live.webm", "ff -i s.wav -f webm - >w.webm && half w.webm"),
    Case("laced.mkv", "mkvmerge -q -o l.mkv s.m4a && head -c 45000 l.mkv >$OUT"),
    Case("uncounted.flac", "ff -i s.wav -f flac - | cat >u.flac && half u.flac"),
    Case("uncounted.mp3", "ff -i s.wav -write_xing 0 u.mp3 && half u.mp3"),
    Case("joined.flac", "ff -i s.wav j.flac && cat j.flac j.flac >$OUT"),
    Case("joined.m4a", "cat s.m4a s.m4a >$OUT"),
    *(
        foreign(f"cut.{ext}", f"ff -i s.wav -ar 44100 c.{ext} && half c.{ext}")
        for ext in ("avi", "flv", "wma", "w64", "ts")
    ),
    *(foreign(f"film.{ext}", f"ff {FILM} -f {muxer} - >f.{ext} && half f.{ext}") for ext, muxer in FILMS.items()),
    *(foreign(f"joined.{ext}", f"ff -i s.wav -ar 44100 j.{ext} && cat j.{ext}{{,}} >$OUT") for ext in SIZED),
    foreign("cut.spx", "ff -i s.wav c.spx && half c.spx"),
    foreign("cut-ac3.mkv", "ff -i s.wav -ar 48000 -c:a ac3 c.mkv && half c.mkv"),
    foreign("cut-g722.wav", "ff -i s.wav -c:a g722 c.wav && half c.wav"),
]
DAMAGED = [
    Case("damaged.webm", "ff -i s.wav -cluster_time_limit 500 d.webm && zero d.webm 2000"),
    foreign("damaged.ts", "ff -i s.wav -ar 48000 -c:a ac3 d.ts && zero d.ts 5000"),
    foreign("damaged-ac3.mkv", "ff -i s.wav -ar 48000 -c:a ac3 -cluster_time_limit 500 d.mkv && zero d.mkv 3000"),
    foreign(
        "spliced.ts",
        f"ff {FILM} d.ts && head -c $((188 * 5000)) d.ts >$OUT && tail -c +$((188 * 5803 + 1)) d.ts >>$OUT",
    ),
    foreign("damaged.wma", "ff -i s.wav d.wma && zero d.wma 9000"),
    foreign("damaged.avi", "ff -i s.wav -ar 44100 d.avi && zero d.avi 3000"),
]


def named(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.name)


@pytest.fixture(scope="module")
def make(tmp_path_factory):
    """Runs a command that writes $OUT, beside s.wav, s.m4a, the German o.flac and the silent film v.mp4."""
    folder = tmp_path_factory.mktemp("media")
    shutil.copy(CLIP, folder / "s.wav")
    shutil.copy(ROOT / "samples/german.flac", folder / "o.flac")

    def run(name, command):
        subprocess.run(["bash", "-ec", f"OUT={name}{PRELUDE}{command}"], cwd=folder, check=True)
        return folder / name

    run("s.m4a", "ff -i s.wav $OUT && ff -f lavfi -i color=s=64x64:d=17 v.mp4")
    return run


def transcribe(file, *flags, is_piped=False, has_ffmpeg=True):
    command = [CLI, "-m", gguf(MOONSHINE), "--format=json", "--timestamps=word", *flags, "-" if is_piped else file]
    environment = os.environ if has_ffmpeg else os.environ | {"PATH": str(file.parent)}
    done = subprocess.run(command, input=file.read_bytes() if is_piped else b"", capture_output=True, env=environment)
    return done.returncode, json.loads(done.stdout), done.stderr.decode()


def by_file_and_pipe(file, case):
    """What the built-in reader has to read gets no ffmpeg."""
    return [transcribe(file, is_piped=is_piped, has_ffmpeg=case.needs_ffmpeg) for is_piped in (False, True)]


def last_start(result):
    return result["segments"][-1]["words"][-1]["start"]


@named(WHOLE)
def test_the_words_are_where_a_player_has_them(make, server, case):
    file = make(case.name, case.make)
    for status, result, log in by_file_and_pipe(file, case):
        assert (status, words(result["text"])) == (0, case.said), log
        assert last_start(result) == pytest.approx(LAST_WORD + case.delay, abs=0.2)
    served = server.client.audio.transcriptions.create(
        file=file, model=MOONSHINE, response_format="verbose_json", timestamp_granularities=["word"]
    )
    assert (words(served.text), served.words[-1].start) == (case.said, last_start(result))


@named(CUT)
def test_a_file_that_is_not_whole_gives_its_start_and_fails(make, server, case):
    file = make(case.name, case.make)
    for status, result, log in by_file_and_pipe(file, case):
        assert status == 1 and "the file is damaged" in log
        assert words(result["text"]).startswith("the morning train left the station")
    with pytest.raises(openai.UnprocessableEntityError):
        server.client.audio.transcriptions.create(file=file, model=MOONSHINE)


@named(DAMAGED)
def test_damage_is_reported_and_what_follows_keeps_its_times(make, case):
    for status, result, _ in by_file_and_pipe(make(case.name, case.make), case):
        assert status == 1 and any("damaged" in gap["reason"] and gap["start"] < 4 for gap in result["gaps"])
        assert words(result["text"]).endswith(SECOND_SENTENCE)
        assert last_start(result) == pytest.approx(LAST_WORD, abs=0.2)


def test_an_edit_list_trims_the_end_too(make):
    file = make("short.m4a", "cp s.m4a $OUT")
    data = bytearray(file.read_bytes())
    duration = data.index(b"elst") + 12
    timescale = int.from_bytes(data[data.index(b"mvhd") + 16 :][:4], "big")
    data[duration : duration + 4] = (5 * timescale).to_bytes(4, "big")
    file.write_bytes(data)
    status, result, _ = transcribe(file, has_ffmpeg=False)
    assert (status, f"{words(result['text'])} {SECOND_SENTENCE}", result["duration"]) == (0, WORDS, 5)


def test_g722_without_a_header_is_known_by_its_extension(make, server):
    file = make("pbx.g722", "ff -i s.wav $OUT")
    assert words(transcribe(file)[1]["text"]) == WORDS
    assert words(server.client.audio.transcriptions.create(file=file, model=MOONSHINE).text) == WORDS


@pytest.mark.parametrize("extension", ["mp4", "mkv", "ts"])
def test_a_track_is_chosen_by_number_or_language_and_named(make, extension):
    file = make(f"two.{extension}", f"ff -i o.flac -i s.wav {TRACKS} $OUT")
    for choice in ("2", "en", "eng"):
        _, result, log = transcribe(file, "--track", choice)
        assert (words(result["text"]), log) == (WORDS, f"{file}: taking track 2 (eng) of 1 (ger), 2 (eng)\n")
    for flags in ([], ["--track=de"]):
        assert "taking track 1 (ger)" in transcribe(file, *flags)[2]
    for choice in ("3", "fr"):
        status, _, log = transcribe(file, "--track", choice)
        assert status == 1 and f"{choice}, only 1 (ger), 2 (eng)" in log


def test_a_track_that_needs_ffmpeg_is_passed_over_without_it_unless_it_is_asked_for(make):
    file = make("mixed.mkv", f"ff -i o.flac -i s.wav {TRACKS} -c:0 ac3 $OUT")
    _, result, log = transcribe(file, has_ffmpeg=False)
    assert words(result["text"]) == WORDS and "track 1 cannot be read (the sound is AC-3" in log
    status, _, log = transcribe(file, "--track=1", has_ffmpeg=False)
    assert status == 1 and "AC-3" in log and "install ffmpeg" in log


def test_ffmpeg_follows_no_playlist(make):
    segment = make("segment.ts", "ff -i s.wav $OUT")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:11\n#EXTINF:11,\n{}\n#EXT-X-ENDLIST\n"
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/segment.ts"
        for text in (playlist.format(segment), playlist.format(address), "ffconcat version 1.0\nfile stdin\n"):
            (file := segment.with_name("list.m3u8")).write_text(text)
            status, result, log = transcribe(file)
            assert (status, result["text"]) == (1, "") and "ffmpeg cannot read it" in log
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def ffmpegs(parent):
    found = []
    for file in Path(f"/proc/{parent}/task").glob("*/children"):
        found += file.read_text().split()
    return found


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.fixture(scope="module")
def film(make):
    return make("film.ac3", "ff -i s.wav -ar 48000 one.ac3 && for _ in $(seq 300); do cat one.ac3; done >$OUT")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_ffmpeg_dies_with_the_program(film, stop):
    with subprocess.Popen([CLI, "-m", gguf(MOONSHINE), film], stdout=subprocess.PIPE) as process:
        process.stdout.read(20)
        (child,) = ffmpegs(process.pid)
        process.send_signal(stop)
        process.communicate()
    eventually(lambda: not is_running(child))


def test_ffmpeg_dies_with_a_request(film, server):
    with server.client.audio.transcriptions.create(file=film, model=MOONSHINE, stream=True) as events:
        next(events)
        (child,) = ffmpegs(server.process.pid)
    hung_up = server.metric("audio_seconds_total")
    eventually(lambda: not is_running(child))
    assert server.metric("audio_seconds_total") < hung_up + 2000


def test_a_live_stream_gives_text_before_it_ends(make):
    file = make("live.ts", "ff -stream_loop 2 -i s.wav -ar 48000 $OUT")
    command = [CLI, "-m", gguf(MOONSHINE), "--stream-chunk-ms=80", "--partial-interval-ms=99000", "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(file.read_bytes())
        process.stdin.flush()
        assert process.stdout.read(17) == b"The morning train"
        process.communicate()
