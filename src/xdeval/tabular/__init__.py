"""Delimited text as programs, people and spreadsheets save it."""
