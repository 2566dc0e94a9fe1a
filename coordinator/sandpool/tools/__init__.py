"""Lets a script call the owner's functions, outside the sandbox."""
