"""The suites for transcribe-corpus: its throughput, a million paths, and S3."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs
from recordings import joined_chapters
from rows import PARAKEET
from runners import Runners, output
from serving import TINY
from wer import read_manifest, wer

COMMAND = [sys.executable, "-c", "import sys, transcribe._corpus as c; sys.exit(c.main())"]
WEED_FLAGS = ["-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-s3.port.iceberg=0"]


@contextmanager
def started(*args: object) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen([*COMMAND, *map(str, args)], stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


def peak_mb(pid: int | str) -> int:
    return int(re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) // 1024


def watch(process: subprocess.Popen[str], out: Path) -> tuple[float, float, int]:
    """Seconds until an actor has its first unit, and from then to the last row; and the actors' peak in MB."""
    launched = time.time()
    working = None
    peak = 0
    actors: set[Path] = set()
    while process.poll() is None:
        time.sleep(0.5 if working else 0.1)
        for folder in actors or Path("/proc").glob("[0-9]*"):
            with suppress(OSError, IndexError):
                # Ray puts the running method into an actor's title.
                if re.search(rb"UnitTranscriber.*submit", (folder / "cmdline").read_bytes()):
                    working = working or time.time() - 0.1
                    peak = max(peak, peak_mb(folder.name))
                    actors.add(folder)
    assert working, process.stderr and process.stderr.read()
    written = max(part.stat().st_mtime for part in out.glob("part-*"))
    return working - launched, written - working, peak


def corpus(runners: Runners, speech: Path) -> None:
    """Two hours of utterances and whole chapters. Both sides time words."""
    clips = read_manifest(speech / "test-clean.tsv") | read_manifest(speech / "test-other.tsv")
    sources = 3 * [*clips.items()] + [*joined_chapters(speech, runners.scratch).items()]
    print("\n| Model | Audio, h | CLI, s | Start-up, s | Corpus, s | Share, % | WER, both | Actor, MB | Parquet, kB |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|--:|")
    for model in ("moonshine-tiny", PARAKEET):
        if not re.search(runners.rows, model):
            continue
        with tempfile.TemporaryDirectory() as scratch:
            (folder := Path(scratch, "in")).mkdir()
            references = {}
            for i, (file, text) in enumerate(sources):
                (link := folder / f"{i}{file.suffix}").symlink_to(file.absolute())
                references[link] = text
            gguf = runners.gguf(f"{model}-Q8_0")
            before = time.monotonic()
            lines = output([runners.cli, "-m", gguf, folder, "--timestamps=word", "--format=jsonl"]).stdout.splitlines()
            cli_seconds = time.monotonic() - before
            with started(folder, out := Path(scratch, "out"), "-m", gguf) as process:
                start_up, seconds, peak = watch(process, out)
            rows = pq.read_table(out, columns=["path", "text", "duration"]).to_pylist()
            size = sum(part.stat().st_size for part in out.glob("part-*")) // 1000
        theirs = wer(references, {Path(row["file"]): row["text"] for row in map(json.loads, lines)})
        ours = wer(references, {Path(row["path"]): row["text"] for row in rows})
        times = f"{cli_seconds:.1f} | {start_up:.1f} | {seconds:.1f} | {100 * cli_seconds / seconds:.0f}"
        hours = sum(row["duration"] for row in rows) / 3600
        print(f"| {model} | {hours:.2f} | {times} | {theirs:.2f}, {ours:.2f} | {peak} | {size} |", flush=True)


def corpus_planning(runners: Runners, speech: Path) -> None:
    """A million paths: the time until the first new row, and the driver's peak memory some seconds later."""
    from transcribe._corpus.output import ROWS, Output
    from transcribe._corpus.run import fingerprint
    from transcribe._storage import Storage

    clip = next(iter(read_manifest(speech / "test-clean.tsv")))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "recordings-of-the-archive")
        paths = [f"{folder}/speaker-{i // 1000:06}/utterance-{i % 1000:06}.flac" for i in range(1_000_000)]
        for i, path in enumerate(paths):
            if i % 1000 == 0:
                Path(path).parent.mkdir(parents=True)
                shutil.copy(clip, path)
            else:
                os.link(paths[i - i % 1000], path)
        identity = {"model": fingerprint(runners.gguf(TINY))}
        (manifest := Path(scratch, "list.txt")).write_text("\n".join(paths))
        print("\n| Input | Rows already | To the first new row, s | Driver's peak, MB |\n|---|--:|--:|--:|")
        for source, finished in ((folder, 0), (manifest, 900_000)):
            out = Path(scratch, f"out-{finished}")
            for start in range(0, finished, 5000):
                earlier = Output(str(out), Storage(), identity)
                rows = [{"path": path, "complete": True} for path in paths[start : start + 5000]]
                earlier.add(pa.Table.from_pylist(rows, ROWS))
                earlier.close()
            parts = len(list(out.glob("part-*")))
            before = time.monotonic()
            with started(source, out, "-m", runners.gguf(TINY)) as process:
                while len(list(out.glob("part-*"))) == parts:
                    assert process.poll() is None
                    time.sleep(0.2)
                seconds = time.monotonic() - before
                time.sleep(20)
                print(f"| {source.name} | {finished} | {seconds:.0f} | {peak_mb(process.pid)} |", flush=True)


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def corpus_s3(runners: Runners, speech: Path) -> None:
    """Against SeaweedFS on loopback, whose `weed` must be on the PATH. The first run is killed midway."""
    references = dict([*read_manifest(speech / "test-clean.tsv").items()][:100])
    names = [f"-{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = free_ports(len(names))
    endpoint = f"http://127.0.0.1:{ports[0]}"
    os.environ.update(AWS_ACCESS_KEY_ID="test", AWS_SECRET_ACCESS_KEY="secret", AWS_ENDPOINT_URL=endpoint)
    os.environ.update(AWS_DEFAULT_REGION="us-east-1", AWS_EC2_METADATA_DISABLED="true")
    options = f"endpoint_override={endpoint}&region=us-east-1"
    flags = [f"{name}={port}" for name, port in zip(names, ports, strict=True)]
    with tempfile.TemporaryDirectory() as scratch:
        command = [str(shutil.which("weed")), "server", "-s3", "-ip=127.0.0.1", f"-dir={scratch}", *flags, *WEED_FLAGS]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL, cwd=scratch) as server:
            try:
                s3 = fs.S3FileSystem(endpoint_override=endpoint, region="us-east-1", allow_bucket_creation=True)
                while socket.socket().connect_ex(("127.0.0.1", ports[0])):
                    assert server.poll() is None
                    time.sleep(0.5)
                s3.create_dir("corpus")
                for file in references:
                    fs.copy_files(str(file.absolute()), f"corpus/in/50% #1/{file.name}", destination_filesystem=s3)
                args = [f"s3://corpus/in?{options}", f"s3://corpus/out?{options}", "-m", runners.gguf(TINY)]
                listing = fs.FileSelector("corpus/out", allow_not_found=True)
                with started(*args) as process:
                    while not any(file.base_name.startswith("part-") for file in s3.get_file_info(listing)):
                        assert process.poll() is None, process.stderr and process.stderr.read()
                        time.sleep(0.2)
                    process.kill()
                second = output([*COMMAND, *args])
                rows = pq.read_table("corpus/out", filesystem=s3).to_pylist()
            finally:
                server.kill()
    ours = wer(references, {Path(row["path"]): row["text"] for row in rows})
    local = wer(references, runners.ours_batched(TINY, references).texts)
    print(f"\nS3: {second.stderr.splitlines()[0]}; exit status {second.returncode}")
    print(f"{len(rows)} rows for {len({row['path'] for row in rows})} paths; WER {ours:.2f}, and {local:.2f} from disk")
