"""Occlusion: a part's attribution is how far the score drops when that part alone is removed.

For images it is the method of Zeiler and Fergus (2014), and for words the leave-one-out erasure of Li, Monroe and
Jurafsky (2016). Neither needs gradients.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise, product

import numpy as np

from fourfold.checks.explainability.explainers.class_score import ClassScore
from fourfold.data.images import Pixels
from fourfold.inputs.text.words import SplitText
from fourfold.models.engine import Search
from fourfold.models.outputs import Predictions
from fourfold.stats.arrays import Floats, as_objects

TextScore = Callable[[Predictions], Floats]
"""A function that gives a number for each prediction, such as the probability of the class that the whole text got."""


def occlude_cells(score: ClassScore, grid: int, images: Pixels, baseline: Pixels, classes: Sequence[int]) -> Pixels:
    """Return attributions of shape (classes, images, height, width, 3), from a grid of up to `grid` × `grid` cells.

    Each cell in turn is set to the baseline, and the drop in the score is spread evenly over the cell's values.
    """
    row_edges, column_edges = (np.unique(np.arange(grid + 1) * side // grid) for side in images.shape[1:3])
    row_slices = [slice(*edges) for edges in pairwise(row_edges)]
    column_slices = [slice(*edges) for edges in pairwise(column_edges)]
    # The first cell is empty, and gives the score of the untouched image.
    cells = [np.s_[:0, :0], *product(row_slices, column_slices)]
    originals = score.place(images)
    filling = score.place(baseline)

    def occluded_scores(batch: slice) -> Floats:
        image_indices, cell_indices = np.divmod(np.arange(batch.start, batch.stop), len(cells))
        occluded = originals[image_indices]
        for image, cell in zip(occluded, cell_indices.tolist(), strict=True):
            image[cells[cell]] = filling[cells[cell]]
        return score.values(occluded, classes)

    scores = np.concatenate(list(score.limit().map(occluded_scores, len(images) * len(cells))))
    by_cell = scores.T.reshape(len(classes), len(images), len(cells))
    drops = (by_cell[..., :1] - by_cell[..., 1:]).reshape(len(classes), len(images), len(row_slices), -1)
    heights = np.diff(row_edges)
    widths = np.diff(column_edges)
    per_value = (drops / (3 * np.outer(heights, widths))).astype(np.float32)
    per_pixel = per_value.repeat(heights, axis=2).repeat(widths, axis=3)
    return np.asarray(per_pixel[..., None].repeat(3, axis=4))


def delete_words(words: SplitText, score: TextScore, max_deletions: int) -> Search[Floats]:
    """Return how far the score drops when each word is deleted.

    A text of over `max_deletions` words is deleted in that many runs of neighbours, which share their run's drop.
    """
    runs = np.array_split(np.arange(len(words)), min(len(words), max_deletions)) if len(words) else []
    predictions = yield as_objects([words.text, *(words.without(run.tolist()) for run in runs)])
    scores = score(predictions)
    run_lengths = [len(run) for run in runs]
    return np.repeat((scores[0] - scores[1:]) / run_lengths, run_lengths)
