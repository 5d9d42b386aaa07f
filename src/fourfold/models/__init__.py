"""Users' models: the formats that load and adapt them, and the query engine that is the only way to them."""
