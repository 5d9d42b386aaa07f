"""Reading files and frames, and giving their columns roles."""
