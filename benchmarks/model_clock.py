"""How much of a whole audit is spent inside the model: its answers, its gradients, and the training of its copies."""

import sys
import threading
import time
from functools import wraps


class Clock:
    """Runs while any thread is inside any watched function."""

    def __init__(self):
        self.seconds, self._inside, self._since, self._lock = 0.0, 0, 0.0, threading.Lock()

    def watch(self, owner, *names):
        for name in names:
            setattr(owner, name, self._watched(getattr(owner, name)))

    def _watched(self, function):
        @wraps(function)
        def watched(*arguments, **keywords):
            self._step(1)
            try:
                return function(*arguments, **keywords)
            finally:
                self._step(-1)

        return watched

    def _step(self, way):
        with self._lock:
            now = time.perf_counter()
            self.seconds += now - self._since if self._inside else 0
            self._inside, self._since = self._inside + way, now


def watch_network(clock):
    """The tokenizer and the image processor count as outside."""
    import torch
    from transformers import PreTrainedModel

    clock.watch(PreTrainedModel, "__call__")
    clock.watch(torch.autograd, "grad")


def watch_forest(clock):
    """With the encoder before it, which is the user's too."""
    from sklearn.compose import ColumnTransformer
    from sklearn.ensemble import RandomForestClassifier

    clock.watch(ColumnTransformer, "fit_transform", "transform")
    clock.watch(RandomForestClassifier, "fit", "predict", "predict_proba")


def command(kind, *arguments):
    """Runs the command line in this process. Gives the seconds inside the model, and those inside the checks."""
    clock = Clock()
    {"network": watch_network, "forest": watch_forest, "none": lambda clock: None}[kind](clock)
    from fourfold.cli.main import main
    from fourfold.runner import run

    checks = Clock()
    # Checks run side by side, so their own times add up to more. Release 0.1.0 has no such function.
    if hasattr(run, "_run_checks"):
        checks.watch(run, "_run_checks")
    sys.argv = ["fourfold", *arguments]
    try:
        main()
    except SystemExit as ended:
        if ended.code:
            raise
    return clock.seconds, checks.seconds
