"""The checks that serve several tasks, in one package for each pillar."""
