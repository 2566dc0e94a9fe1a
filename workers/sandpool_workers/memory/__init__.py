"""An engine's memory: mapping it, and putting it back after each job."""
