"""Language models: whatever answers a prompt with text."""
