"""What the benchmarks share: timing, peak memory, and environments for peers that pin other versions."""

import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

PEERS = Path(__file__).parents[1] / ".peers"


def seconds(work, repeats=5):
    """The median, after a first run that pays for imports."""
    work()
    return statistics.median(once(work) for _ in range(repeats))


def once(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def peer_python(name, *requirements):
    """The Python of an environment of its own, made on first use."""
    folder = PEERS / name
    python, ready = folder / "bin" / "python", folder / "ready"
    if not ready.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *requirements], check=True)
        ready.touch()
    return python


def apart(code, *arguments, python=sys.executable):
    """Runs code in a fresh process. Gives the `found` that it sets, and the peak memory in MB."""
    # Linux's ru_maxrss would start from the parent's.
    ending = (
        "\nimport json, re"
        "\nprint(json.dumps([found, int(re.search(r'VmHWM:\\s+(\\d+)', open('/proc/self/status').read())[1]) / 1e3]))"
    )
    ran = subprocess.run([python, "-c", code + ending, *map(str, arguments)], check=True, stdout=subprocess.PIPE)
    return json.loads(ran.stdout.splitlines()[-1])
