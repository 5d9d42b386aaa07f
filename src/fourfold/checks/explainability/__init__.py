"""Can the model's answers be explained faithfully?"""

CHECK_MODULES = [
    "local",
    "image.check",
    "text.check",
    "influence",
]
"""The modules that hold a `CHECK`, in the order in which the checks run and are reported."""
