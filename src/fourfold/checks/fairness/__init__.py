"""The fairness checks: whether the model treats groups, and similar individuals, alike."""

CHECK_MODULES = [
    "groups",
    "graded",
    "classes",
    "data.check",
    "consistency",
    "contexts.check",
    "flips.check",
    "individual.table",
    "individual.text",
    "verify.table",
    "verify.text",
]
"""The modules that hold a `CHECK`, in the order in which the checks run and are reported."""
