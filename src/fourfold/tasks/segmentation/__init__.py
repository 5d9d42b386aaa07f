"""Segmentation: a model that gives each pixel of an image a class."""
