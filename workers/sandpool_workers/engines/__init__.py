"""The languages that sandpool knows, by name."""

from sandpool_workers.engines.base import Engine
from sandpool_workers.engines.javascript import JavaScript
from sandpool_workers.engines.jq import Jq
from sandpool_workers.engines.python import Python

ENGINES: dict[str, Engine] = {engine.language: engine for engine in (JavaScript(), Jq(), Python())}
