"""What a check is, what it is given and what it returns; and the list of checks."""

from fourfold.check.catalogue import registry, variants
from fourfold.check.declaration import PARAMS, Check, Options, Several
from fourfold.check.job import ALLOWANCE, Effort, Job, Result, Skip
from fourfold.check.subject import NEEDS, Bench, Examples, Grader, Subject

__all__ = ["ALLOWANCE", "NEEDS", "PARAMS", "Bench", "Check", "Effort", "Examples", "Grader", "Job", "Options"]
__all__ += ["Result", "Several", "Skip", "Subject", "registry", "variants"]
