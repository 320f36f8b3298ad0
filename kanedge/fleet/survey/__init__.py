"""A fleet's results as a database, and that as a map."""
