"""Local explanations of the rows of a table, whose parts are features."""
