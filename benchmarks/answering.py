"""Times each way to use a trained model, cold and warm, and on ever longer documents.

python -m benchmarks.answering RUN dev-v2.0.json     (in the project that trained RUN)
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import qa
from qa.data.questions import read_questions


def measure_command(*arguments, **environment):
    """Seconds and peak memory of a new process."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL, env=os.environ | environment)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return f"{time.perf_counter() - start:.1f} s, {usage.ru_maxrss / 2**20:.1f} GB"


def time_call(call, *arguments):
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def main(run, file):
    questions = read_questions(Path(file), "ignored")
    first, words = questions[0], " ".join(dict.fromkeys(question.passage for question in questions)).split()
    with tempfile.TemporaryDirectory() as scratch:
        model, document = f"{scratch}/model", Path(scratch, "document.txt")
        ask = ["-m", "qa", "ask", model, "-q", first.text]
        script = ["-c", f"import qa; qa.load({model!r}).answer({first.text!r}, {first.passage!r})"]
        print("qa export:", measure_command("-m", "qa", "export", run, model))
        for state, cache in (("nothing compiled", {"XDG_CACHE_HOME": scratch}), ("kernels compiled", {})):
            print(f"qa ask, {state}:", measure_command(*ask, "-c", first.passage, **cache))
            print(f"import, load and one answer, {state}:", measure_command(*script, **cache))
        print(
            f"qa predict, {len(questions)}:",
            measure_command("-m", "qa", "predict", model, file, "-o", f"{scratch}/p.json"),
        )
        for count in (10_000, 100_000, 750_000):
            document.write_text(" ".join((words * (1 + count // len(words)))[:count]), "utf-8")
            print(f"qa ask on {count} words:", measure_command(*ask, "-f", document))

        loaded, sample = qa.load(model), questions[:: len(questions) // 200 + 1]
        print(f"qa.load again: {time_call(qa.load, model) * 1000:.0f} ms")
        print(f"one answer, warm: {median(time_call(loaded.answer, q.text, q.passage) for q in sample) * 1000:.1f} ms")
        batch = [q.text for q in questions], [q.passage for q in questions]
        print(f"a batch, warm: {len(questions) / time_call(loaded.answer, *batch):.0f} a second")


if __name__ == "__main__":
    main(*sys.argv[1:])
