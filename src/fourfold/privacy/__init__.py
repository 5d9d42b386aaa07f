"""Does the model give away its training data?"""
