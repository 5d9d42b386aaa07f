"""What an audit stores: findings, evidence, provenance, and the JSON format."""
