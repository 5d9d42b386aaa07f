"""Does the model give away its training data?"""

CHECK_MODULES = [
    "membership",
    "attribute",
    "inversion",
]
"""The modules that hold a `CHECK`, in the order in which the checks run and are reported."""
