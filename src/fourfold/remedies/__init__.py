"""What to do with an audit: compare it with another, replay its counterexamples, and mend the model."""
