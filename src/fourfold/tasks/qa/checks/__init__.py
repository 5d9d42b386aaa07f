"""The checks of a language model that answers questions."""
