"""Results laid out as tables, a file for each kind."""
