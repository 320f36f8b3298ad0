"""Runs each Python program that it is sent in a fork, so that torch is imported only once.

A request is a line of JSON. The answers are the fork's process id, and then its exit status.
"""

import gc
import json
import os
import sys
from importlib import import_module

_SLOW = "kanedge.cli", "kanedge.compiler.pipeline", "kanedge.training.job", "torch._dynamo"


def main():
    for module in _SLOW:
        import_module(module)
    gc.freeze()
    while (line := sys.stdin.readline()) and (pid := os.fork()):
        print(pid, flush=True)
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
    if line:  # The fork ends as a program does, which is when libraries tend to send telemetry.
        code, sys.argv[1:], *logs = json.loads(line)
        for number, path in enumerate((os.devnull, *logs)):
            os.dup2(os.open(path, os.O_RDWR), number)
        exec(code, {"__name__": "example"})


if __name__ == "__main__":
    main()
