"""Texts: their words, and how they decay."""
