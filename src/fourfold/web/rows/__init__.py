"""The explorer of rows. `stored`, `listing` and `explorer` serve the server, and the other modules run in workers."""
