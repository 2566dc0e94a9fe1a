"""The part of sandpool that lives inside the Python engine. It is imported once, when the engine is built."""
