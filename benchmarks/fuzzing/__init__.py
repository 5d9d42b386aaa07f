"""Fuzz targets. Each takes a source of choices and a scratch folder, makes one input, and raises if it is mishandled.

`benchmarks/fuzz.py` runs them for as long as it is told, and tests/fuzz on a few fixed seeds.
"""
