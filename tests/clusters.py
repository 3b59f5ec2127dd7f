"""A real Dask cluster on loopback, and ways to watch processes."""

import json
import subprocess
import time
from contextlib import contextmanager

import forks

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def until(found):
    deadline = time.monotonic() + 300
    while not (value := found()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return value


def alive(pid):
    state = subprocess.run(["ps", "-o", "state=", "-p", str(pid)], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")


@contextmanager
def dask(folder, workers):
    """Its workers have no nanny, and a folder of their own."""
    folder.mkdir()
    file, processes = folder / "scheduler.json", []

    def launch(*arguments):
        output = folder / str(len(processes))
        processes.append(forks.start(forks.dask, *arguments, *LOOPBACK, folder=folder, output=output))

    try:
        launch("scheduler", "--port", "0", "--scheduler-file", file)
        until(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        address = json.loads(file.read_text())["address"]
        for _ in range(workers):
            launch("worker", address, "--no-nanny", "--nthreads", "2", "--local-directory", folder)
        yield address
    finally:
        for process in processes:
            process.kill()
            process.join()
