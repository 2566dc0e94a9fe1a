"""Adapters for agent frameworks. Each module imports its own framework, and needs the extra of that name."""
