"""What the service's tests have workers do. It imports nothing heavy."""

import os
import signal
import socket
import subprocess
import sys
import time
import traceback


def count(progress, to):
    advance = progress("Counting", to)
    print("chatter that is no reply")
    advance(to)
    return {"pid": os.getpid(), "environment": dict(os.environ)}


def linger(progress):
    """With a process of its own."""
    child = subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(600)"])
    progress(f"{os.getpid()} {child.pid}", 0)
    time.sleep(600)


def threads_reading_input(progress):
    """Return the threads that wait in a read of standard input, after time enough for one to begin."""
    time.sleep(0.2)
    lines = [traceback.extract_stack(frame)[-1].line for frame in sys._current_frames().values()]
    return {"threads": len(lines), "reading": [line for line in lines if "stdin" in line]}


def wait(progress):
    progress(str(os.getpid()), 0)
    time.sleep(600)


def hoard(progress):
    held = b"x" * (200 << 20)
    time.sleep(600)
    return len(held)


def die(progress):
    os.kill(os.getpid(), signal.SIGKILL)


def call(progress, port):
    socket.create_connection(("127.0.0.1", port)).close()
    return "connected"


def first_line(settings, ending):
    with open(settings.data) as file:  # noqa: PTH123
        return [file.readline().strip() + ending, settings.label, os.getpid()]


def complain(settings):
    raise RuntimeError(f"cannot map {settings.data}")
