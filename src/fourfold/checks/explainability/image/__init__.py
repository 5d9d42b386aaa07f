"""Explaining an image classifier's decisions, and testing the explanations."""
