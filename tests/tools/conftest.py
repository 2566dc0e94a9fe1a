import threading

import pytest

from tests.drivers import Client
from tests.tools.doors import PATIENCE, TOOL_LANGUAGES, script, through_library, through_serve


@pytest.fixture(scope="package")
def client(private_folders):
    """A server with one worker and room for one more job."""
    flags = ["--enable", ",".join(TOOL_LANGUAGES), "--workers", "1", "--max-queue", "1", "--timeout-ms", "20000"]
    with Client(*flags) as served:
        assert served.ask({"op": "status"})["availableLanguages"] == list(TOOL_LANGUAGES)
        yield served


@pytest.fixture(params=TOOL_LANGUAGES)
def language(request):
    return request.param


@pytest.fixture(params=["library", "serve"])
def run(request, language, pool, client):
    """Takes the script in JavaScript and, where it differs, in Python."""
    through, door = (through_library, pool) if request.param == "library" else (through_serve, client)
    return lambda *code, tools, **limits: through(door, language, script(language, *code), tools, limits)


@pytest.fixture
def hang():
    """A tool that does not return while the test lasts."""
    over = threading.Event()
    yield lambda *_: over.wait(3 * PATIENCE)
    over.set()
