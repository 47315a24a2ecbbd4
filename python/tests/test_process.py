"""Signals, forks, exits and leaks. Each runs in a process of its own."""

from conftest import script


def test_ctrl_c_ends_a_call_that_would_not_end_and_other_threads_run_meanwhile():
    output = script("""
        import os, signal, tempfile, threading
        # A shell starts its background jobs with the signal ignored.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        pipe = tempfile.mkdtemp() + "/pipe"
        os.mkfifo(pipe)

        class Stalled:
            start = [open(CLIP, "rb").read(300_000)]
            def read(self, size):
                if not self.start[0]:
                    threading.Event().wait()
                block, self.start[0] = self.start[0][:size], self.start[0][size:]
                return block

        for call in (lambda: model.transcribe(pipe), lambda: model.transcribe(Stalled())):
            threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
            try:
                call()
            except KeyboardInterrupt:
                print("interrupted")
        print(model.transcribe(CLIP).text[:11])
    """)
    assert output.splitlines() == ["interrupted", "interrupted", "The morning"]


def test_a_child_works_after_an_idle_fork_and_raises_after_a_busy_one():
    output = script("""
        import os, sys

        def in_child():
            if os.fork() == 0:
                try:
                    print(model.transcribe(CLIP).text[:11], flush=True)
                except transcribe.Error as error:
                    print(str(error)[:23], flush=True)
                sys.exit()
            assert os.wait()[1] == 0

        model.transcribe(CLIP)
        in_child()
        unfinished = model.segments(CLIP)
        in_child()
        list(unfinished)
        in_child()
    """)
    assert output.splitlines() == ["The morning", "this process was forked", "The morning"]


def test_a_program_can_end_amid_its_work():
    script("""
        import numpy as np
        unfinished = model.segments(np.random.rand(16_000 * 600), sample_rate=16_000), model.stream()
    """)


def test_calls_and_abandoned_iterators_leave_memory_and_threads_flat():
    output = script("""
        import os, time
        from transcribe.faster_whisper import decode_audio
        word = decode_audio(CLIP)[:24_000]

        def usage(rounds):
            for _ in range(rounds):
                model.transcribe(word, sample_rate=16_000)
                model.segments(CLIP)
                next(model.segments(word, sample_rate=16_000))
                next(model.transcribe_all([word] * 3, sample_rate=16_000))
            time.sleep(1)
            resident = int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGESIZE")
            return resident >> 20, len(os.listdir("/proc/self/task")), len(os.listdir("/proc/self/fd"))

        before = usage(20)
        print(*(after - before for before, after in zip(before, usage(60))))
    """)
    megabytes, threads, files = map(int, output.split())
    assert megabytes < 30 and threads <= 2 and files == 0, output


def test_a_forked_pool_gives_results_or_errors_and_never_hangs():
    output = script("""
        import multiprocessing
        idle = model.stream()
        idle.finish()
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(pool.map(model.transcribe, [CLIP])[0].text[:11])
        unfinished = model.segments(CLIP)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            try:
                pool.map(model.transcribe, [CLIP])
            except transcribe.Error as error:
                print(str(error)[:23])
    """)
    assert output.splitlines() == ["The morning", "this process was forked"]


def test_a_program_can_end_while_its_stdin_has_stalled():
    script("""
        import os, sys, time
        reading, writing = os.pipe()
        os.dup2(reading, 0)
        os.write(writing, open(CLIP, "rb").read(60_000))
        sys.stdin = sys.__stdin__ = open(0, closefd=False)
        unfinished = model.segments(sys.stdin.buffer)
        time.sleep(0.3)
    """)
