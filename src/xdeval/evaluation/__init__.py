"""From aligned scores to findings: figures, comparisons, breakdowns, events and segments."""
