"""One class for each place where a table may live. `fourfold.data.source` is the door to them."""
