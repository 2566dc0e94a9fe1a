"""The values that every layer shares: jobs, limits, settings and failures, with the checks that make them valid."""
