"""Ranking: people or items compete for the first places of a query's list."""
