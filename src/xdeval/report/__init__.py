"""Text, tables, plots and the HTML report. Nothing here computes a metric."""
