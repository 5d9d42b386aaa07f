"""Models of images. Each is handed a batch of RGB floats (n, height, width, 3) in [0, 1]."""
