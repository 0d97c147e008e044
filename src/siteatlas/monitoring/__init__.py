"""Watch sites over time: conditional reading, comparison with the last pass, and alerts."""
