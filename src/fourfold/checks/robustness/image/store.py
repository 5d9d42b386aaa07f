"""Keeping some counterexamples exactly, so that they can be replayed, and showing one."""

from collections.abc import Callable, Collection, Sequence

import numpy as np

from fourfold.checks.robustness.image import ball
from fourfold.checks.robustness.image.ball import Norm
from fourfold.checks.robustness.sweep import AdversarialExample
from fourfold.core.job import Job
from fourfold.core.subject import Examples
from fourfold.inputs.image.space import ImageSpace, picture
from fourfold.inputs.image.store import encode_image
from fourfold.record.audit import Counterexample
from fourfold.record.evidence import Gallery

MAX_BYTES, _MAX_KEPT = 2_000_000, 50


class SmallestExamples:
    """The smallest find for each of the first few images that fall."""

    def __init__(self, cells: int, taken: Collection[int] = ()) -> None:
        self._cells, self._taken = cells, set(taken)
        self._room = int(np.clip(MAX_BYTES // (2 * cells), 1, _MAX_KEPT))
        self.kept: dict[int, tuple[str, AdversarialExample]] = {}

    def offer(self, place: int, attack: str, found: AdversarialExample) -> None:
        if place in self._taken or len(self._taken) < self._room:
            self._taken.add(place)
            self.kept[place] = attack, found

    def blank(self) -> "SmallestExamples":
        """An empty one, which takes only what this one would."""
        return SmallestExamples(self._cells, self._taken)


def counterexamples(
    job: Job, images: Examples, shelf: SmallestExamples, epsilons: Sequence[float], norm: Norm
) -> list[Counterexample]:
    space, classes = job.bench.of(ImageSpace), job.bench.model.target.classes
    column, stored, spent = job.subject.data.roles.image or "image", [], 0
    for at, (attack, found) in sorted(shelf.kept.items()):
        clean = space.pixels(images.x[[at]])
        before, after = encode_image(clean[0]), encode_image(found.row)
        if (spent := spent + len(before) + len(after)) > MAX_BYTES:
            break
        distance = float(ball.size(found.row - clean, norm)[0])
        stored.append(
            Counterexample(
                row=int(images.numbers[at]),
                before={column: before},
                changes={column: after},
                decision_before=classes[images.answers.decisions[at]],
                decision_after=classes[found.decision],
                params={"attack": attack, "epsilon": epsilons[found.level], "norm": norm, "distance": distance},
            )
        )
    return stored


def gallery(
    job: Job,
    images: Examples,
    shelf: SmallestExamples,
    epsilons: Sequence[float],
    norm: Norm,
    say: Callable[[float], str],
) -> Gallery:
    """The kept image that the model was surest of, with its one change scaled to each budget."""
    at = max(shelf.kept, key=lambda at: (images.answers[at : at + 1].probabilities.max(), -at))
    found, clean = shelf.kept[at][1], job.bench.of(ImageSpace).pixels(images.x[[at]])
    change, budgets = found.row - clean, [epsilon for epsilon in epsilons if epsilon]
    reach = max(ball.size(change, norm)[0], 1e-12)
    scaled = np.clip(clean + ball.column(np.array(budgets) / reach) * change, 0, 1)
    scaled[[epsilon == epsilons[found.level] for epsilon in budgets]] = found.row
    answers = job.engine.ask(block := np.concatenate([clean, scaled]))
    pictures = []
    for row, label in enumerate(["As given", *(f"ε = {say(epsilon)}" for epsilon in budgets)]):
        decision = answers.decisions[row]
        sure = "" if answers.output == "label" else f", {answers.probabilities[row, decision]:.0%}"
        wrong = " (wrong)" * int(decision != images.answers.decisions[at])
        pictures.append(picture(block[row], label, f"{job.bench.model.target.name(decision)}{sure}{wrong}"))
    times = max(round(0.5 / max(float(np.abs(change).max()), 1e-12)), 1)
    detail = f"at ε = {say(epsilons[found.level])}, magnified {times:,} times"
    return Gallery(
        title=f"Image {images.numbers[at]:,} at rising epsilon",
        caption="One change that an attack found, scaled to each budget, with the model's answer to each picture. "
        "In the last picture, grey means unchanged.",
        pictures=[*pictures, picture(0.5 + times * change[0], "The change", detail)],
    )
