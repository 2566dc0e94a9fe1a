from collections.abc import Iterator
from pathlib import Path

import pytest

from sandpool.vault import Vault


@pytest.fixture
def vault(tmp_path: Path) -> Iterator[Vault]:
    with Vault(tmp_path / "my vault é?") as opened:
        yield opened
