"""Takes the upstream servers' secrets out of a response before it is cut to fit, since part of one is not recognized.

The owner may have stored a secret in the vault, or left one in a file that a script can read.
"""

import io
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, Any

from sandpool.model import json_text
from sandpool.model.errors import SandpoolError
from sandpool.model.failure import Failure
from sandpool.result import Result
from sandpool.rows.batch import BatchResult
from sandpool.rows.files import MAX_LISTED_FILES, StoredFile
from sandpool.service.batch import answer_query
from sandpool.upstream.secrets import Secrets
from sandpool.vault.chunks import cut
from sandpool.vault.matching import CUT, Phrase
from sandpool.vault.values import Excerpt, Hit, Matches

if TYPE_CHECKING:
    from sandpool.vault import Vault

_MAX_LINE_BYTES = 64 << 20


class Redactor:
    """It reads the vault, so call it off the event loop."""

    def __init__(self, secrets: Secrets, vault: "Vault | None") -> None:
        self._secrets, self._vault = secrets, vault

    def redacted(self, response: Any) -> Any:
        match response:
            case Failure():
                return replace(response, message=self._secrets.without_secrets(response.message))
            case Result():
                return self._result(response)
            case Excerpt():
                return replace(response, data=self._bytes(response.data))
            case Matches():
                hits = (self._hit(hit, response.query) for hit in response.hits)
                return replace(response, hits=tuple(filter(None, hits)))
            case BatchResult():
                steps = [step._replace(response=self.redacted(step.response)) for step in response.steps]
                if steps != list(response.steps) and not response.cancelled:
                    queries = [answer_query(query.text, steps) for query in response.queries]
                    response = response._replace(queries=queries)
                return response._replace(steps=steps)
        return response

    def _bytes(self, data: bytes) -> bytes:
        text = data.decode(errors="surrogateescape")
        if not self._secrets.found_in(text):
            return data
        return str(self._secrets.without_secrets(text)).encode(errors="surrogateescape")

    def _result(self, result: Result) -> Result:
        files, value_json = dict(result.files), result.value_json
        for name, data in islice(result.files.items(), MAX_LISTED_FILES):
            files[name] = safe = self._bytes(data)
            if isinstance(data, StoredFile) and safe is not data:
                files[name] = stored = StoredFile(safe)
                stored.output_id = data.output_id
        # An edited value may no longer be JSON. It becomes a string, which rows show without quotes.
        if (shown := json_text.value_text(value_json, b"")) and (safe := self._bytes(shown)) is not shown:
            value_json = json_text.dumps(safe.decode(errors="replace"))
        return replace(
            result,
            stdout_bytes=self._bytes(result.stdout_bytes),
            stderr_bytes=self._bytes(result.stderr_bytes),
            value_json=value_json,
            value_repr=self._secrets.without_secrets(result.value_repr),
            failure=self.redacted(result.failure),
            files=files,
        )

    def _hit(self, hit: Hit, query: str) -> Hit | None:
        """Searches the hit's whole line again without its secrets. Returns None if the match was within one."""
        line = hit.text.encode()
        if self._vault and (hit.text.startswith(CUT) or hit.text.endswith(CUT)):
            try:
                line = self._vault.retrieve(hit.output_id, hit.stream, str(hit.line), max_bytes=_MAX_LINE_BYTES).data
            except SandpoolError:
                return replace(hit, text="[withheld, since its line could not be searched for secrets]")
        if (safe := self._bytes(line)) is line:
            return hit
        phrase = Phrase(query)
        found = (one for chunk in cut(io.BytesIO(safe), len(safe)) for one in phrase.lines_in(chunk))
        return next((replace(hit, text=one.text) for one in found), None)
