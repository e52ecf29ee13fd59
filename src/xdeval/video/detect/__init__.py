"""Features to scores and events, for files and for cameras."""
