"""Fail unless each dependency is installed at its declared lower bound.

A resolver goes above a bound that it cannot meet, and the tests would then say nothing about that bound.
"""

import sys
from importlib.metadata import requires, version

from packaging.requirements import Requirement
from packaging.version import Version

untested = []
for requirement in map(Requirement, requires("fourfold")):
    if requirement.marker and not requirement.marker.evaluate({"extra": "all"}):
        continue
    installed = Version(version(requirement.name))
    bounds = [Version(clause.version).release for clause in requirement.specifier]
    if not any(installed.release[: len(bound)] == bound for bound in bounds):
        untested.append(f"{requirement.name}{requirement.specifier} was installed as {installed}; raise its bound")
sys.exit("\n".join(untested) or None)
