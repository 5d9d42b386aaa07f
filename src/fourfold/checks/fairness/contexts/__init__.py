"""FairTest: subgroups in which the outcome is associated with a protected column."""
