"""Sessions: state that lasts from cell to cell, and that the coordinator owns, so that no kill can lose it."""
