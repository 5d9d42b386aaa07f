"""Local explanations of texts, whose parts are words."""
