"""Results: labels, predictions, inference, summaries, plots and saving."""
