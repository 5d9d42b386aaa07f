"""One class of `Source` for each place where a table may live. `fourfold.data.source` opens the right one."""
