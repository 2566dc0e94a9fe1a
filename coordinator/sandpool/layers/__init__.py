"""What sessions keep between cells, and the one account that bounds all of it."""
