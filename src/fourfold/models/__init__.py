"""Adapters for users' models, and the query engine that is the only way to them."""
