"""Snippets to rows of features, and videos to folders of them."""
