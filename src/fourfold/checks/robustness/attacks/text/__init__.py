"""Attack algorithms for texts: four published recipes, assembled from shared parts."""
