"""Checks the owner's callbacks."""

from sandpool.model.errors import invalid


def check_callback(name: str, callback: object) -> None:
    """Raises RejectedError unless this is None or a function that is not async."""
    import inspect

    if not (callback is None or callable(callback)):
        raise invalid(f"{name} must be a function, not {type(callback).__name__}")
    if inspect.iscoroutinefunction(callback):
        advice = "give a plain one, which can pass its arguments on with loop.call_soon_threadsafe"
        raise invalid(f"{name} is called on another thread, so it cannot be an async function; {advice}")
