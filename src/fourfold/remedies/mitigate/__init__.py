"""Tries remedies for a failed measure of a tabular classifier, and audits each resulting model."""
