"""Integrating along a straight path, for Integrated Gradients in any modality."""

from functools import cache

from fourfold.stats.arrays import Floats


@cache
def gauss_legendre(steps: int) -> tuple[Floats, Floats]:
    """Points from 0 to 1, and their weights, which add up to 1. Exact for polynomials of degree under 2 × steps."""
    from numpy.polynomial.legendre import leggauss

    points, weights = leggauss(steps)
    return (points + 1) / 2, weights / 2
