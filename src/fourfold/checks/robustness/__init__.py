"""Do small changes to the input change the answer?"""

CHECK_MODULES = [
    "stability",
    "table.check",
    "image.check",
    "text.check",
    "certify",
    "corruption",
]
"""The modules that hold a `CHECK`, in the order in which the checks run and are reported."""
