"""The premise that 16-bit files use all their bits. Scanners often fill 12, and such an image reads as nearly black."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from fourfold.data.images.arrays import ImageArray
from fourfold.data.images.decode import ALL_BITS, BadImage, ImageFile, Reference
from fourfold.data.images.table import ImageTable
from fourfold.errors import InputError
from fourfold.record.premise import Premise

_USUAL_BITS = (8, 10, 12, 14)


def with_bits(table: ImageTable, bits: int | None) -> ImageTable:
    """Return the table with its 16-bit files read as --image-bits says."""
    if bits is None:
        return table
    if isinstance(table.held.get(table.image), ImageArray):
        raise InputError(f"--image-bits is for files; leave it out, and divide the arrays by {2**bits - 1:,}")
    return replace(table, bits=bits)


def bits_premise(sample: Iterable[Reference], given: int | None) -> Premise | None:
    """Return the premise, which is open where all the sampled images are 16-bit files that fewer bits would hold."""
    if given is not None:
        sentence = f"In 16-bit files, {2**given - 1:,} was read as white."
        return Premise(id="image_bits", status="given", sentence=sentence, setting="image_bits")
    brightest = 0
    for reference in sample:
        with suppress(BadImage):
            value = reference.brightest() if isinstance(reference, ImageFile) else None
            if value is None or value >= 2 ** _USUAL_BITS[-1]:
                return None
            brightest = max(brightest, value)
    if not brightest:
        return None
    bits = next(bits for bits in _USUAL_BITS if brightest < 2**bits)
    return Premise(
        id="image_bits",
        status="open",
        sentence=f"The 16-bit files were read with 65,535 as white, but seem to use only {bits} bits, up to "
        f"{2**bits - 1:,}, so the model saw them as very dark.",
        question="Which value is white?",
        setting="image_bits",
        answer=f"Add --image-bits {bits} if it is {2**bits - 1:,}, or --image-bits {ALL_BITS} if it is 65,535.",
        explains_failure=True,
    )
