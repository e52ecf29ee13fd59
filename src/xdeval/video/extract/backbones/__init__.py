"""The networks that turn snippets into features."""
