"""Local explanations of images, whose parts are pixels and patches."""
