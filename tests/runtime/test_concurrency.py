import subprocess
import sys

import pytest

FORKING = """
import os, signal, sys, threading
import numpy as np
import kanedge

model = kanedge.load("leaf", int(sys.argv[2]), sys.argv[1])
frame = np.random.default_rng(0).integers(0, 255, (256, 320, 3), np.uint8)
expected, stop = model.predict(frame).logits, threading.Event()

def keep_busy():
    while not stop.is_set():
        model.backend.logits(frame[::-1])

(busy := threading.Thread(target=keep_busy)).start()
statuses = []
for _ in range(3):
    if not (child := os.fork()):
        signal.alarm(60)
        same = np.array_equal(model.predict(frame).logits, expected)
        del model
        sys.exit(not same)
    statuses.append(os.waitpid(child, 0)[1])
stop.set()
busy.join()
assert statuses == [0] * 3, statuses
"""


@pytest.mark.parametrize(
    ("backend", "threads"), [("onnxruntime", 1), ("openvino", 1), ("openvino", 2)]
)
def test_a_child_forked_during_a_prediction_predicts_and_exits(backend, threads):
    command = [sys.executable, "-c", FORKING, backend, str(threads)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
