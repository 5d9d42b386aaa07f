"""A premise: something that a verdict takes to be true of the columns or the model, and that no interval covers."""

from fnmatch import fnmatchcase
from typing import Literal

from fourfold.record.base import Stored
from fourfold.record.finding import Finding

Status = Literal["given", "tested", "immaterial", "open"]


class Scope(Stored):
    """Some findings. In the names of checks and metrics, * matches anything."""

    check: str = "*"
    metrics: list[str] = ["*"]
    column: str | None = None
    """Only findings about the groups of this protected column."""

    def covers(self, finding: Finding) -> bool:
        if self.column is not None and self.column not in (*finding.group, *finding.params.values()):
            return False
        named = any(fnmatchcase(finding.metric, metric) for metric in self.metrics)
        return named and fnmatchcase(finding.check, self.check)


class Premise(Stored):
    """An open premise bars a pass, and leads every output with its question."""

    id: str
    status: Status
    """Given by the user, tested on the data or the model, shown not to matter to the verdict, or open."""
    sentence: str
    """What was found or taken to be so, with no option's name and no value of a single row."""
    question: str | None = None
    """What the user must answer while it is open, in plain words."""
    setting: str | None = None
    """The option that answers it, by its name in the library."""
    answer: str | None = None
    """How to answer on the command line."""
    stated: bool = False
    """The first lines state it even when it is settled, because a reader can tell at a glance whether it is wrong."""
    scope: list[Scope] = [Scope()]
    """The findings that rest on it. While it is open they cannot pass."""
    explains_failure: bool = False
    """A failure could be due to this premise alone, so while it is open the findings that rest on it cannot fail."""
    settled_by: Literal["no_failure", "all_pass", "policy"] | None = None
    """How the policy tells whether it is open or immaterial. With `no_failure`, a finding keeps its pass unless one
    of its alternatives fails, and with `all_pass` only if they all pass. With `policy`, it is open under a policy that
    insists on it. With null, the status stands as it was measured."""

    def covers(self, finding: Finding) -> bool:
        return any(scope.covers(finding) for scope in self.scope)
