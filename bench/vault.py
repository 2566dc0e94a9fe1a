"""The vault's policies, size on disk, and speed as it grows.

Run: python bench/vault.py [policies] [size] [growth]
"""

import gzip
import random
import sqlite3
import statistics
import sys
import tempfile
import time
import zlib
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from sandpool.model.errors import UnavailableError
from sandpool.vault import Vault
from sandpool.vault.database import FILE_NAME
from sandpool.vault.policy import POLICIES, THRESHOLD, Policy

LOGS = Path(__file__).with_name("logs")
JSON_DESIGN_BYTES = 168_371 + 66_134  # a published design of JSON files, and its index, on the same outputs
FEW, MANY = 1_000, 100_000


class Output(NamedTuple):
    data: bytes
    exit_code: int
    is_sensitive: bool = False


class Outcome(NamedTuple):
    recovered: int
    sensitive_recovered: int
    content_bytes: int
    disk_bytes: int


def logs() -> dict[str, bytes]:
    return {path.stem: gzip.decompress(path.read_bytes()) for path in sorted(LOGS.glob("*.gz"))}


def nine_outputs() -> list[Output]:
    def sized(text: bytes, size: int) -> bytes:
        return text[: size - 1].ljust(size - 1) + b"\n"

    repeated = [
        Output(sized(logs()["go-build.log"], 30_030), 0),
        Output(sized(b"make: *** No rule to make target 'dist/app.tar', needed by 'release'.  Stop.", 113), 2, True),
        Output(sized(b"Already up to date.", 33), 0),
    ]
    return [
        Output(b"42\n", 0),
        Output(sized(b"ld: main.o: undefined reference to `checksum'", 104), 1, True),
        Output(sized(b"verified 12 of 12 signatures", 52), 0, True),
        *repeated,
        *repeated,
    ]


class ThresholdExact(Vault):
    """The policy that settings refuse."""

    def __init__(self, directory: Path) -> None:
        super().__init__(directory)
        self._policy = Policy(dedupes=False, exact_from=THRESHOLD, keeps_sensitive=False)


def folder_bytes(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.iterdir())


def try_policy(name: str, folder: Path) -> Outcome:
    """The vault is told only each output's bytes and exit status; `is_sensitive` is for marking it."""
    with ThresholdExact(folder) if name == "threshold-exact" else Vault(folder, policy=name) as vault:
        stored = [(vault.store(one.data, exit_code=one.exit_code).output_id, one) for one in nine_outputs() * 2]
        recovered = []
        for output_id, output in stored:
            with suppress(UnavailableError):
                if vault.retrieve(output_id).data == output.data:
                    recovered.append(output)
        content_bytes = vault.stats().content_bytes
    return Outcome(len(recovered), sum(one.is_sensitive for one in recovered), content_bytes, folder_bytes(folder))


def policies(folder: Path) -> None:
    outputs = nine_outputs() * 2
    outcomes = {name: try_policy(name, folder / name) for name in (*POLICIES, "threshold-exact")}
    print(f"{'policy':18}{'exact':>8}{'sensitive':>11}{'content':>10}{'saved':>9}{'on disk':>10}")
    for name, (recovered, sensitive, content, disk) in outcomes.items():
        counts = f"{recovered}/{len(outputs)}", f"{sensitive}/{sum(one.is_sensitive for one in outputs)}"
        saved = 1 - content / outcomes["store-everything"].content_bytes
        print(f"{name:18}{counts[0]:>8}{counts[1]:>11}{content:>10}{saved:>9.2%}{disk:>10}")
    print(f"dedupe takes {outcomes['dedupe'].disk_bytes / JSON_DESIGN_BYTES:.2f} of the JSON design's bytes")


def share_of_raw(policy: str, folder: Path) -> float:
    with Vault(folder, policy=policy) as vault:
        for log in [*logs().values()] * 2:
            vault.store(log)
        raw_bytes = vault.stats().raw_bytes
    return folder_bytes(folder) / raw_bytes


def size(folder: Path) -> None:
    print(f"{len(logs())} real logs of {sum(map(len, logs().values()))} bytes, each stored twice")
    for policy in ("dedupe", "store-everything"):
        print(f"{policy}: {share_of_raw(policy, folder / policy):.3f} of their raw size, index included")


def _seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def _scan(folder: Path, term: str) -> int:
    """The least that a search without an index must do: unpack every chunk and look once."""
    with closing(sqlite3.connect(folder / FILE_NAME)) as db:
        needle = term.lower().encode()
        return sum(needle in zlib.decompress(data).lower() for (data,) in db.execute("SELECT data FROM chunks"))


def growth(folder: Path) -> None:
    rng, lines = random.Random(1), b"".join(logs().values()).decode().splitlines(keepends=True)

    def append(vault: Vault) -> float:
        at = rng.randrange(len(lines))
        output = f"job {rng.getrandbits(48):012x}\n" + "".join(lines[at : at + 5])
        return _seconds(lambda: vault.store(output))

    with Vault(folder / "few") as few, Vault(folder / "many") as many:
        terms = ["POL-358", "connection reset by peer", "test_slug_is_unstable"]
        for term in terms:
            many.store(f"a rare line: {term}\n")
        for vault, count in ((few, FEW), (many, MANY)):
            for _ in range(count):
                append(vault)
        # Turn about, so that both see the same machine. The mean includes the index's occasional merges.
        early, late = zip(*((append(few), append(many)) for _ in range(FEW)), strict=True)
        for average in (statistics.mean, statistics.median):
            before, after = average(early) * 1000, average(late) * 1000
            print(
                f"append, {average.__name__}: {before:.2f} ms at {FEW}, {after:.2f} ms at {MANY}: {after / before:.2f}x"
            )
        for term in terms:
            assert len(many.search(term).hits) == _scan(many.directory, term) == 1
            indexed = statistics.median(_seconds(partial(many.search, term)) for _ in range(9)) * 1000
            scanned = statistics.median(_seconds(partial(_scan, many.directory, term)) for _ in range(3)) * 1000
            print(f"search {term!r}: {indexed:.2f} ms, against {scanned:.0f} ms for a scan: {scanned / indexed:.0f}x")


def main() -> None:
    parts = {part.__name__: part for part in (policies, size, growth)}
    if not set(sys.argv[1:]) <= set(parts):
        sys.exit(__doc__)
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))
        print()


if __name__ == "__main__":
    main()
