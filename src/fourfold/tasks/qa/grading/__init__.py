"""Grading of a language model's answers, by rules that need no model and no download."""
