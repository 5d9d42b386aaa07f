"""How often is fourfold wrong? Audits of planted faults and their clean twins. See docs/trust.md."""
