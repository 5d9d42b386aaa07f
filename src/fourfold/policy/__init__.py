"""Turns findings into verdicts and scores. It judges and never measures."""
