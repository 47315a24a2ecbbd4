"""`transcribe-corpus` and `transcribe.ray`, on a real Ray cluster of two nodes on this machine."""

import functools
import http.server
import json
import os
import shutil
import signal
import socket
import subprocess
import threading
import time
import wave

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import ray
from conftest import CLI, CLIP, MODELS, ROOT, TINY, has_the_words, run
from ray.cluster_utils import Cluster
from transcribe._corpus import inputs, output, plan
from transcribe._storage import Storage
from transcribe.ray import Transcriber

CORPUS = CLI.with_name("transcribe-corpus")
NODE = {"num_cpus": 1, "memory": 2 << 30, "object_store_memory": 100 << 20}


def write_wav(path, samples):
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, 16_000, 0, "NONE", ""))
        file.writeframes(samples.tobytes())


def rows_of(folder):
    table = pq.read_table(folder) if list(folder.glob("part-*")) else output.ROWS.empty_table()
    rows = {os.path.basename(row["path"]): row for row in table.to_pylist()}
    assert len(rows) == len(table), "a file has two rows"
    return rows


def eventually(condition):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


def test_a_folder_on_a_ray_of_its_own_and_again(tmp_path):
    folder, out = tmp_path / "calls", tmp_path / "out"
    (folder / "older").mkdir(parents=True)
    shutil.copy(CLIP, folder / "older/100% #1.wav")
    (folder / "cut.wav").write_bytes(CLIP.read_bytes()[:170_000])
    (folder / "bad.mp3").write_text("no sound")
    (folder / "notes.txt").write_text("no recording")
    command = [CORPUS, folder, out, "-m", TINY, "--speaker-model", MODELS / "campplus-F16.gguf"]
    done = run(*command)
    assert (done.returncode, "2 of 3 files are not complete" in done.stderr) == (1, True), done.stderr
    assert "3 of 3 files, 0.00 of about 0.00 h of audio, 0:00:00 left" in done.stderr
    good, cut, bad = map(rows_of(out).get, ["100% #1.wav", "cut.wav", "bad.mp3"])
    assert has_the_words(good["text"]) and (good["complete"], good["error"], good["speakers"]) == (True, None, ["S1"])
    assert " ".join(word["word"] for word in good["words"]) == " ".join(s["text"] for s in good["segments"])
    assert (cut["complete"], cut["text"][:11], cut["gaps"][0]["kind"]) == (False, "The morning", "damaged")
    assert (bad["complete"], bad["text"], "not audio" in bad["error"]) == (False, None, True)

    before = {path: path.stat().st_mtime_ns for path in out.glob("part-*")}
    again = run(*command)
    assert (again.returncode, "3 of 3 files have their rows already" in again.stderr) == (1, True)
    assert before == {path: path.stat().st_mtime_ns for path in out.glob("part-*")}
    assert 'made with language null, not "en"' in run(*command, "-l", "en").stderr

    (other := tmp_path / TINY.name).symlink_to(MODELS / "whisper-tiny-Q8_0.gguf")
    assert "made with model" in run(*command, "-m", other).stderr
    assert run(*command, "--retry-failed", "--cpus", "9999").returncode == 1
    assert rows_of(out)["cut.wav"] == cut

    for name in ("cut.wav", "bad.mp3"):
        shutil.copy(CLIP, folder / name)
    assert run(*command, "--retry-failed").returncode == 0
    assert [has_the_words(row["text"]) for row in rows_of(out).values()] == [True] * 3


@pytest.mark.parametrize(
    ("args", "status", "cause"),
    [
        (["absent", "out", "-m", TINY], 1, "no such folder"),
        ([CLIP, ROOT / "samples", "-m", TINY], 1, "has other files"),
        ([CLIP, "out", "-m", TINY, "-l", "de"], 2, "does not know the language"),
        ([CLIP, "out", "-m", TINY, "--options", '{"beams": 2}'], 2, "beams"),
    ],
)
def test_a_mistake_is_named(tmp_path, args, status, cause):
    done = run(CORPUS, *args, cwd=tmp_path)
    assert (done.returncode, cause in done.stderr, "Traceback" in done.stderr) == (status, True, False), done.stderr


def test_an_address_without_a_cluster_is_refused(tmp_path):
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        done = run(CORPUS, CLIP, tmp_path, "-m", TINY, "--address", f"127.0.0.1:{unlistening.getsockname()[1]}")
    assert (done.returncode, "no Ray cluster answers" in done.stderr) == (1, True)


@pytest.fixture(scope="module")
def cluster():
    running = Cluster(initialize_head=True, head_node_args=NODE | {"include_dashboard": False})
    running.add_node(**NODE)
    ray.init(running.address, log_to_driver=False)
    yield running
    ray.shutdown()
    running.shutdown()


def test_the_callable_takes_paths_uris_bytes_and_arrays(cluster, pcm):
    def transcribe(dataset, **options):
        arguments = {"fn_constructor_args": [TINY], "fn_constructor_kwargs": options}
        pool = ray.data.ActorPoolStrategy(size=1)
        return dataset.map_batches(Transcriber, **arguments, compute=pool, batch_size=8, num_cpus=1).take_all()

    files = http.server.HTTPServer(
        ("127.0.0.1", 0), functools.partial(http.server.SimpleHTTPRequestHandler, directory=CLIP.parent)
    )
    threading.Thread(target=files.serve_forever, daemon=True).start()
    site = f"http://127.0.0.1:{files.server_port}"
    paths = [None, str(CLIP), f"{site}/absent.wav", f"{site}/{CLIP.name}", "absent.wav"]
    rows = transcribe(ray.data.from_arrow(pa.table({"path": paths, "text": list("abcde")})))
    files.shutdown()
    assert [(row["input_text"], row["complete"]) for row in rows] == [(text, text in "bd") for text in "abcde"]

    rows = [rows[1], rows[3], *transcribe(ray.data.read_binary_files(str(CLIP)))]
    rows += transcribe(ray.data.from_items([{"audio": pcm}, {"audio": np.append(pcm, pcm[:9])}]), sample_rate=16_000)
    assert [has_the_words(row["text"]) for row in rows] == [True] * 5
    assert not {"audio", "bytes"} & {name for row in rows for name in row}


def test_an_actor_keeps_to_its_cores_and_its_memory(cluster):
    class Probe(Transcriber):
        def threads(self):
            return self._model._machine["threads"]

    assert ray.get(ray.remote(num_cpus=1)(Probe).remote(TINY).threads.remote()) == 1
    with pytest.raises(ray.exceptions.RayError, match="needs a memory of"):
        ray.get(ray.remote(num_cpus=1, memory=100 << 20)(Probe).remote(TINY).threads.remote())


def test_losing_a_worker_a_node_and_the_driver_leaves_one_right_row_for_each_file(cluster, tmp_path, pcm):
    folder, out = tmp_path / "calls", tmp_path / "out"
    folder.mkdir()
    count = int(os.environ.get("CORPUS_FILES", "150"))
    for i in range(count):
        write_wav(folder / f"{i}.wav", np.append(pcm, np.zeros(160 * (i % 100), np.int16)))
    command = [CORPUS, folder, out, "-m", TINY, "--address", cluster.address]

    def wait_for_more():
        known = rows_of(out)
        eventually(lambda: len(rows_of(out)) >= len(known) + count // 15)

    with subprocess.Popen(command) as driver:
        try:
            wait_for_more()
            actors = ray._private.state.actors().values()
            worker = next(a for a in actors if a["State"] == "ALIVE" and "UnitTranscriber" in a["ActorClassName"])
            os.kill(worker["Pid"], signal.SIGKILL)
            wait_for_more()
            cluster.remove_node(next(iter(cluster.worker_nodes)), allow_graceful=False)
            wait_for_more()
        finally:
            driver.kill()
    kept = rows_of(out)
    assert len(kept) < count

    done = run(*command)
    assert (done.returncode, f"{len(kept)} of {count} files have their rows" in done.stderr) == (0, True), done.stderr
    rows = rows_of(out)
    assert len(rows) == count and kept.items() <= rows.items()
    for i in range(count):
        row = rows[f"{i}.wav"]
        assert has_the_words(row["text"]) and row["duration"] == pytest.approx(10.379 + i % 100 / 100, abs=0.002)


def test_a_run_that_was_taken_over_writes_no_more(tmp_path, monkeypatch):
    monkeypatch.setattr(output, "TAKEOVER_SECONDS", 0)
    rows = pa.Table.from_pylist([{"path": "a.wav"}], output.ROWS)
    first, second = (output.Output(str(tmp_path), Storage(), {}) for _ in range(2))
    for each in (first, second):
        each.add(rows)
    with pytest.raises(ValueError, match="taken this folder over"):
        first.close()
    second.close()
    assert list(rows_of(tmp_path)) == ["a.wav"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.txt", 'ä b.wav\r\n\r\n"/c.wav" \r\n./ä b.wav'),
        ("list.tsv", 'ä b.wav\t"Well, she said\n/c.wav\tno\n'),
        ("list.csv", 'id,Path\r\n"1,2",ä b.wav\r\n3,/c.wav\r\n,\r\n'),
        ("list.csv", "file;duration\nä b.wav;1,5\n/c.wav;\n"),
        ("list.jsonl", '{"audio_filepath": "ä b.wav", "duration": 2}\n\n{"path": "/c.wav"}'),
    ],
)
def test_a_manifest_as_people_save_it(tmp_path, name, text, encoding):
    (tmp_path / name).write_bytes(text.encode(encoding))
    assert list(inputs.gather(str(tmp_path / name), Storage())) == [str(tmp_path / "ä b.wav"), "/c.wav"]


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("list.txt", "ä.wav".encode("latin-1"), "save it as UTF-8"),
        ("list.txt", b"\n", "no recordings"),
        ("list.csv", b"id,sound\n1,a.wav", "nor a heading"),
        ("list.json", b'["a.wav"]', "must be a JSON object"),
        ("list.jsonl", json.dumps({"path": "a.wav", "offset": 3}).encode(), "only whole files"),
    ],
)
def test_a_manifest_that_is_unclear_is_refused(tmp_path, name, data, cause):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(ValueError, match=cause):
        inputs.gather(str(tmp_path / name), Storage())


def test_a_file_has_one_name_however_it_is_reached(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    file = tmp_path / "real" / os.fsdecode(b"caf\xe9.wav")
    shutil.copy(CLIP, file)
    names = [f"file://{file}", f"link/{file.name}", f"real/../real/{file.name}"]
    (tmp_path / "list.jsonl").write_text("\n".join(json.dumps({"path": name}) for name in names))
    listed, found = (list(inputs.gather(str(tmp_path / name), Storage())) for name in ("list.jsonl", "link"))
    assert listed == found == [f"{tmp_path}/real/caf\\xe9.wav"]
    assert Transcriber(TINY)(pa.table({"path": listed}))["complete"].to_pylist() == [True]


def test_a_bad_array_fails_only_its_own_row(pcm):
    stereo = [(pcm / 32768).tolist()] * 2
    batch = pa.table({"audio": [stereo, stereo, [[0.0], []]], "sample_rate": [16_000, None, 16_000]})
    assert Transcriber(TINY)(batch)["complete"].to_pylist() == [True, False, False]


def test_units_hold_each_file_once_by_its_length_and_not_its_size():
    formats = [str(CLIP), str(ROOT / "tests/formats/clip.mp3"), str(ROOT / "tests/formats/clip.aiff")]
    long, small, large = plan.estimate_seconds(dict.fromkeys(formats, 0))
    assert (long, small) == (pytest.approx(10.38, abs=0.01), pytest.approx(large, abs=0.2))
    for seed in range(20):
        seconds = np.random.default_rng(seed).lognormal(3, 2, 1 + 50 * seed)
        units = plan.pack(pa.array(range(len(seconds))), seconds, 100)["paths"].to_pylist()
        order = [index for unit in units for index in unit]
        assert order == np.argsort(-seconds).tolist()
        assert all(seconds[unit[:-1]].sum() < 100 for unit in units)
        assert len(units) <= 1 + seconds.sum() / 100
