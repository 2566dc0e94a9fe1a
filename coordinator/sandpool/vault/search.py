"""Finds the best lines for a phrase among stored outputs."""

from collections.abc import Iterator
from itertools import islice
from sqlite3 import Connection
from typing import Any

from sandpool.vault.contents import read_chunk
from sandpool.vault.drafts import IS_DRAFT
from sandpool.vault.index import index_of
from sandpool.vault.matching import Found, Phrase
from sandpool.vault.records import record_key
from sandpool.vault.text import NOT_TEXT
from sandpool.vault.values import Hit, Matches

# Only this many matching lines are ranked, so that a common word does not cost a read of the whole vault.
_MAX_RANKED_LINES = 2000


class _Search:
    """The queries of one search, limited to the named outputs if there are any."""

    def __init__(self, db: Connection, output_ids: list[str] | None) -> None:
        self._db = db
        self._everywhere = output_ids is None
        # Lists of keys are bound as JSON, as they may outnumber SQLite's parameters.
        self._scope = {"records": str([record_key(db, output_id) for output_id in output_ids or ()])}
        self._in_scope = "TRUE" if self._everywhere else "record IN (SELECT value FROM json_each(:records))"

    def _rows(self, query: str, **values: object) -> list[Any]:
        return self._db.execute(query, self._scope | values).fetchall()

    def candidates(self, query: str) -> list[tuple[int, int]]:
        """Return the content key and chunk key of each chunk that may match, starting with the newest record's.

        A chunk is listed once, however many records share it.
        """
        keys = index_of(self._db).candidates(query)
        narrowed = "TRUE" if keys is None else "key IN (SELECT value FROM json_each(:keys))"
        if self._everywhere:
            narrowed += f" AND content NOT IN (SELECT key FROM contents WHERE {IS_DRAFT})"
        else:
            # The unary plus keeps SQLite from pairing every key with every content.
            narrowed = f"+{narrowed} AND content IN (SELECT content FROM streams WHERE {self._in_scope})"
        newest = f"SELECT max(record) FROM streams WHERE streams.content = chunks.content AND +{self._in_scope}"
        query = f"SELECT content, key FROM chunks WHERE {narrowed} ORDER BY ({newest}) DESC, key"
        return self._rows(query, keys=str(keys))

    def lines(self, phrase: Phrase, candidates: list[tuple[int, int]]) -> Iterator[tuple[int, Found]]:
        """Read the candidate chunks, and yield each matching line with the key of its content."""
        previous = None
        for content, key in candidates:
            for found in phrase.lines_in(read_chunk(self._db, key)):
                if (content, found.line) != previous:  # A long line may span chunks, but it is one hit.
                    yield content, found
                previous = content, found.line

    def owners(self, content: int, limit: int) -> list[tuple[str, str]]:
        """Return the output id and stream name of the newest records that hold a content."""
        return self._rows(
            f"SELECT id, name FROM streams JOIN records ON key = record WHERE content = :content AND +{self._in_scope}"
            " ORDER BY record DESC LIMIT :limit",
            content=content,
            limit=limit,
        )

    def warnings(self) -> Iterator[str]:
        """Yield a warning for each kind of output in which the search may have missed matches."""
        not_text = (
            "SELECT id FROM contents CROSS JOIN streams ON content = contents.key"
            f" JOIN records ON records.key = record WHERE NOT is_text AND +{self._in_scope}"
            " ORDER BY contents.key DESC LIMIT 2"
        )
        if subject := self._subject(not_text):
            yield f"{subject} {NOT_TEXT}, so matches in it may be missed; convert it to UTF-8 and store it again"
        metadata_only = "SELECT id FROM records WHERE NOT exact ORDER BY key DESC LIMIT 2"
        if self._everywhere and (subject := self._subject(metadata_only)):
            yield f"{subject} is metadata only, and was not searched"

    def _subject(self, query: str) -> str:
        """Run a query for output ids, and return words that name the first, or an empty string if there is none."""
        ids = list(dict.fromkeys(output_id for (output_id,) in self._rows(query)))
        return "".join(ids[:1]) + " (among others)" * (len(ids) > 1)


def find(db: Connection, query: str, output_ids: list[str] | None, limit: int) -> Matches:
    """Return the best `limit` lines that contain `query`, in the named outputs or in all of them."""
    phrase, search = Phrase(query), _Search(db, output_ids)
    lines = islice(search.lines(phrase, search.candidates(query)), max(limit, _MAX_RANKED_LINES) + 1)
    best = sorted(lines, key=lambda line: line[1].rank)[: limit + 1]
    owners = {content: search.owners(content, limit + 1) for content in {content for content, _ in best}}
    # Every distinct line comes before any repeat of one from an identical output.
    every_hit = (
        Hit(*owners[content][copy], found.line, found.text)
        for copy in range(max(map(len, owners.values()), default=0))
        for content, found in best
        if copy < len(owners[content])
    )
    hits = tuple(islice(every_hit, limit + 1))
    return Matches(query, hits[:limit], len(hits) > limit, tuple(search.warnings()))
