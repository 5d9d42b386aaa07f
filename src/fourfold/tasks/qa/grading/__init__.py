"""Whether a language model's answer is right, by rules that need no model and no download."""
