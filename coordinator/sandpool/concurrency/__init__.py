"""How the coordinator waits for many things at once. Nothing here knows about jobs or workers."""
