"""Builds the JSON answers to store, retrieve and search, which every door shares."""

from binascii import b2a_base64
from typing import Any

from sandpool.vault.text import NOT_TEXT
from sandpool.vault.values import Excerpt, Matches, Stored

NOT_TEXT_STORED = f"this output {NOT_TEXT}; its bytes are kept exactly, but search and rows need UTF-8"


def store_answer(stored: Stored) -> dict[str, Any]:
    answer: dict[str, Any] = {
        "outputId": stored.output_id,
        "persistence": {"status": "vaulted", "recoverability": stored.recoverability},
    }
    return answer if stored.is_text else answer | {"warnings": [NOT_TEXT_STORED]}


def retrieve_answer(excerpt: Excerpt) -> dict[str, Any]:
    answer: dict[str, Any] = {
        "outputId": excerpt.output_id,
        "stream": excerpt.stream,
        "firstLine": excerpt.first_line,
        "lastLine": excerpt.last_line,
        "totalLines": excerpt.total_lines,
        "text": excerpt.text,
    }
    if not excerpt.is_text:
        answer["textBase64"] = b2a_base64(excerpt.data, newline=False).decode()
        answer["warnings"] = [f"this output {NOT_TEXT}; textBase64 holds its exact bytes"]
    return answer


def search_answer(matches: Matches) -> dict[str, Any]:
    hits = [{"outputId": h.output_id, "stream": h.stream, "line": h.line, "text": h.text} for h in matches.hits]
    answer: dict[str, Any] = {"query": matches.query, "hits": hits, "more": matches.more}
    return answer | {"warnings": list(matches.warnings)} if matches.warnings else answer
