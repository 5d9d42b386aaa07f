"""The attack algorithms, by input kind. Each only proposes; the harness in `robustness.attack` confirms."""
