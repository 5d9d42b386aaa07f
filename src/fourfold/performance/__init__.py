"""How well the decisions match the true outcomes: context for the four pillars."""
