"""Storing adversarial images exactly, so that they can be replayed, and showing what the attacks did."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from fourfold.checks.robustness.adversarial import AdversarialExample, StoredExample
from fourfold.checks.robustness.image.threat_model import Norm, norms, per_image
from fourfold.checks.robustness.robust_accuracy import accuracy_findings, worst_case_curve
from fourfold.core.job import Job
from fourfold.core.subject import Examples
from fourfold.inputs.image.space import ImageSpace, picture
from fourfold.inputs.image.store import encode_image
from fourfold.record.base import Scalar
from fourfold.record.evidence import Curve, CurveLine, Gallery
from fourfold.record.finding import Finding

MAX_BYTES = 2_000_000
MAX_KEPT = 50
KeptExamples = Mapping[int, tuple[str, AdversarialExample]]
"""By image, the name of an attack and the adversarial example that it found."""
_EPSILON_MEANING: dict[Norm, str] = {
    "linf": "Epsilon is how far each pixel's red, green and blue may move, out of 255 from black to white.",
    "l2": "Epsilon is the length of the whole change (L2), where 1 is one colour of one pixel going from none to full.",
}


def max_kept(values_per_image: int) -> int:
    """Return how many adversarial images are worth keeping in memory for the record."""
    return int(np.clip(MAX_BYTES // (2 * values_per_image), 1, MAX_KEPT))


def format_epsilon(epsilon: float, norm: Norm) -> str:
    return f"{epsilon * 255:.3g}/255" if norm == "linf" else f"{epsilon:g}"


def stored_images(
    job: Job, images: Examples, kept: KeptExamples, epsilons: Sequence[float], norm: Norm
) -> Iterator[StoredExample]:
    """Yield as many of the kept examples as fit in the record."""
    column = job.subject.data.roles.image or "image"
    size = 0
    for index, (attack, example) in sorted(kept.items()):
        clean = job.bench.of(ImageSpace).pixels(images.x[[index]])
        before = encode_image(clean[0])
        after = encode_image(example.x)
        size += len(before) + len(after)
        if size > MAX_BYTES:
            return
        params: dict[str, Scalar] = {
            "attack": attack,
            "epsilon": epsilons[example.level],
            "norm": norm,
            "distance": float(norms(example.x - clean, norm)[0]),
        }
        yield StoredExample(index, example, {column: before}, {column: after}, params)


def gallery(job: Job, images: Examples, kept: KeptExamples, epsilons: Sequence[float], norm: Norm) -> Gallery:
    """Return the kept image that the model was most confident of, with its perturbation scaled to each budget."""
    index = max(kept, key=lambda index: (images.answers[index : index + 1].probabilities.max(), -index))
    _, example = kept[index]
    clean = job.bench.of(ImageSpace).pixels(images.x[[index]])
    perturbation = example.x - clean
    shown_epsilons = [epsilon for epsilon in epsilons if epsilon]
    distance = max(norms(perturbation, norm)[0], 1e-12)
    scaled = np.clip(clean + per_image(np.array(shown_epsilons) / distance) * perturbation, 0, 1)
    scaled[[epsilon == epsilons[example.level] for epsilon in shown_epsilons]] = example.x
    block = np.concatenate([clean, scaled])
    predictions = job.engine.ask(block)

    pictures = []
    for row, label in enumerate(["As given", *(f"ε = {format_epsilon(epsilon, norm)}" for epsilon in shown_epsilons)]):
        decision = predictions.decisions[row]
        detail = job.bench.model.target.name(decision)
        if predictions.output != "label":
            detail += f", {predictions.probabilities[row, decision]:.0%}"
        if decision != images.answers.decisions[index]:
            detail += " (wrong)"
        pictures.append(picture(block[row], label, detail))
    magnification = max(round(0.5 / max(float(np.abs(perturbation).max()), 1e-12)), 1)
    detail = f"at ε = {format_epsilon(epsilons[example.level], norm)}, magnified {magnification:,} times"
    return Gallery(
        title=f"Image {images.numbers[index]:,} at rising epsilon",
        caption="One change that an attack found, scaled to each budget, with the model's answer to each picture. "
        "In the last picture, grey means unchanged.",
        pictures=[*pictures, picture(0.5 + magnification * perturbation[0], "The change", detail)],
    )


def attack_curves(findings: Sequence[Finding], titles: Mapping[str, str], norm: Norm) -> list[Curve]:
    """Return the worst case's curve with a line for each attack in `titles`. L∞ budgets are drawn in 255ths."""
    curve = worst_case_curve(findings, _EPSILON_MEANING[norm])
    [worst_case] = curve.lines
    if not worst_case.x:
        return []
    scale = 255 if norm == "linf" else 1
    lines = [worst_case.model_copy(update={"name": "worst case", "x": [x * scale for x in worst_case.x]})]
    for attack, title in titles.items():
        defined = [finding for finding in accuracy_findings(findings, attack) if finding.value is not None]
        if not defined:
            continue
        x = [float(finding.params["epsilon"] or 0) * scale for finding in defined]
        y = [finding.value or 0 for finding in defined]
        if defined[0].n != findings[0].n:
            title += f" ({defined[0].n:,} images)"
        elif len(worst_case.x) > len(x):
            # Only a line about all the images starts from their clean accuracy.
            x.insert(0, 0.0)
            y.insert(0, worst_case.y[0])
        lines.append(CurveLine(name=title, x=x, y=y))
    caption = f"Each attack, and the worst case image by image with its 95% interval. {_EPSILON_MEANING[norm]}"
    axis = curve.x.model_copy(update={"title": "Epsilon, in 255ths" if norm == "linf" else "Epsilon (L2)"})
    return [curve.model_copy(update={"lines": lines, "x": axis, "caption": caption})]
