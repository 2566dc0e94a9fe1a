"""The JSON-lines door: `sandpool serve`."""
