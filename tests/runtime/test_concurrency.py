import subprocess
import sys

import pytest

FORKING = """
import os, signal, sys, threading
import numpy as np
import kanedge

model = kanedge.load("leaf", int(sys.argv[2]), sys.argv[1])
frame = np.random.default_rng(0).integers(0, 255, (256, 320, 3), np.uint8)
expected, stop = model.predict(frame), threading.Event()

def keep_busy():
    while not stop.is_set():
        model.predict(frame[::-1]).leaves

(busy := threading.Thread(target=keep_busy)).start()
statuses = []
for _ in range(3):
    if not (child := os.fork()):
        signal.alarm(60)
        result = model.predict(frame)
        same = np.array_equal(result.logits, expected.logits) and result.leaves == expected.leaves
        del model
        sys.exit(not same)
    statuses.append(os.waitpid(child, 0)[1])
stop.set()
busy.join()
assert statuses == [0] * 3, statuses
"""


WAITING = """
import os, threading, time
from kanedge.runtime.forks import FORK_GUARD, lazy

inside, done = threading.Event(), []

class Slow:
    @lazy
    def value(self):
        inside.set()
        time.sleep(0.2)
        with FORK_GUARD:  # Nested, while the fork is waiting.
            done.append(True)

threading.Thread(target=lambda: Slow().value).start()
inside.wait()
if not (child := os.fork()):
    with FORK_GUARD:
        os._exit(not done)
assert os.waitpid(child, 0)[1] == 0
"""


def test_a_fork_waits_for_a_result_that_another_thread_is_working_out():
    subprocess.run([sys.executable, "-c", WAITING], check=True, timeout=120)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("backend", ["onnxruntime", "openvino"])
def test_a_child_forked_during_a_prediction_predicts_and_exits(backend, threads):
    command = [sys.executable, "-c", FORKING, backend, str(threads)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
