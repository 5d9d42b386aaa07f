"""What the attack harness needs for images: the threat model, and how to store and show an example."""
