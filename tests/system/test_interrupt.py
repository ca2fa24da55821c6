"""SIGINT (Ctrl-C) stops a fit that would otherwise run for hours, and leaves no partial result."""

import os
import re
import signal
import subprocess
import threading
from contextlib import suppress
from itertools import count

import pytest
from installed import EXECUTABLE, FIT_EXAMPLE_ARGUMENTS, TIMEOUT_SECONDS

from potentia import PotentialityClassifier, Rule

pty = pytest.importorskip("pty", reason="These tests send POSIX signals.")

HIDE_CURSOR = b"\x1b[?25l"
SHOW_CURSOR = b"\x1b[?25h"


class InterruptingRule(Rule):
    """Sends SIGINT to the main thread once, during training."""

    def __init__(self, call_counter):
        self.call_counter = call_counter

    def apply(self, layers, step, steps):
        if next(self.call_counter) == 20:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)


def read_until(parent_fd, pattern):
    """Return the bytes read from the terminal until `pattern` matches or the process ends."""
    output = b""
    with suppress(OSError):
        while not re.search(pattern, output) and (chunk := os.read(parent_fd, 4096)):
            output += chunk
    return output


@pytest.fixture(autouse=True)
def default_sigint_handler():
    """A shell starts background jobs with the signal ignored, and children inherit that."""
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous_handler)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_interrupted_fit_stops_members_and_keeps_previous_state(table, n_jobs):
    model = PotentialityClassifier(max_iter=2, interpret=False, n_jobs=n_jobs, random_state=0).fit(*table)
    previous_state = model.fitted_
    initial_threads = set(threading.enumerate())
    call_counter = count()
    with pytest.raises(KeyboardInterrupt):
        model.set_params(potentiality=InterruptingRule(call_counter), max_iter=10**6, early_stopping=False).fit(*table)
    for thread in set(threading.enumerate()) - initial_threads:
        thread.join(TIMEOUT_SECONDS)
    assert next(call_counter) < 10**5
    assert model.fitted_ is previous_state


def test_fit_command_shows_progress_and_exits_cleanly_on_sigint(tmp_path):
    parent_fd, child_fd = pty.openpty()
    command = [EXECUTABLE, *FIT_EXAMPLE_ARGUMENTS, "--max-iter", "1000000", "--no-early-stopping", "--jobs", "2"]
    process = subprocess.Popen(command, cwd=tmp_path, stderr=child_fd, env=os.environ | {"TERM": "xterm"})
    os.close(child_fd)
    kill_timer = threading.Timer(TIMEOUT_SECONDS, process.kill)
    kill_timer.start()
    try:
        output = read_until(parent_fd, rb"0:00:0[2-9]")  # The progress bar's elapsed time.
        process.send_signal(signal.SIGINT)
        output += read_until(parent_fd, b"Interrupted.")
        assert process.wait() == 130, output
    finally:
        kill_timer.cancel()
        process.kill()
        os.close(parent_fd)
    assert b"Interrupted." in output
    assert b"Traceback" not in output
    assert output.count(HIDE_CURSOR) == output.count(SHOW_CURSOR), "The cursor was left hidden."
    assert not any(tmp_path.iterdir())
