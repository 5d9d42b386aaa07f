"""A thorough audit of the census forest, with every check and the report, on one single-threaded worker and on two."""

import tempfile

from harness import Timing, apart, census
from results import duration, race, row, target

AUDIT = """
import hashlib, json, pickle, time, fourfold
with open(sys.argv[1], "rb") as file:
    model, train, test = pickle.load(file)
start, own = time.perf_counter(), time.process_time()
audit = fourfold.audit(
    test, model=model, train=train, label="income", positive=">50K", protected=["sex", "race"],
    workers=int(sys.argv[2]), effort=sys.argv[3], out=sys.argv[4],
)
seconds, own, record = time.perf_counter() - start, time.process_time() - own, audit.to_dict()
if errors := [run["reason"] for run in record["checks"] if run["status"] == "error"]:
    sys.exit(errors[0])
digest = hashlib.sha256(json.dumps(record["findings"]).encode()).hexdigest()
found = seconds, own, {run["id"]: run["seconds"] for run in record["checks"] if run["status"] == "done"}, digest
"""


def run(smoke):
    import pickle

    from common import forest

    train, test = (rows[:400] if smoke else rows for rows in census())
    timings, digests = {}, set()
    with tempfile.TemporaryDirectory() as scratch, tempfile.NamedTemporaryFile() as saved:
        pickle.dump((forest(train, "income"), train, test), saved)
        saved.flush()
        for workers in (2, 1):
            found, memory = apart(AUDIT, saved.name, workers, "quick" if smoke else "thorough", scratch)
            seconds, own, checks, digest = found
            timings[workers], longest = Timing([seconds], memory), max(checks, key=checks.get)
            digests.add(digest)
            cells = {
                "workers": workers,
                "whole audit": duration(seconds),
                "the client's own processor time": duration(own),
                "all the checks' work": duration(sum(checks.values())),
                "the most work": f"{longest}, {duration(checks[longest])}",
            }
            yield row("A thorough census audit on local workers", cells)
    yield from race("A thorough census audit on two workers", timings[2], "one worker", timings[1], faster=1.7)
    yield target("Different sets of findings from one worker and from two", len(digests), most=1)
