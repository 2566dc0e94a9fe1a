"""The webhook service, driven over HTTP."""

import http.client
import json
import signal
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from bench.npm import LODASH, installed

EXAMPLE = Path(__file__).parents[2] / "examples/webhooks.py"
TOTAL = """
import _ from "lodash";
export default function (order: { items: { cents: number }[] }): number {
  console.log(Math.random());
  if (!order.items) throw new Error(`unlucky ${Math.random()}`);
  return _.sumBy(order.items, "cents");
}
"""
ORDER = json.dumps({"items": [{"cents": 450}, {"cents": 700}]})


@pytest.fixture(scope="module")
def ask(tmp_path_factory, private_folders):
    command = [sys.executable, EXAMPLE, installed(LODASH, tmp_path_factory.mktemp("node_modules")), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as service:

        def ask(method, path, body=None):
            connection = http.client.HTTPConnection(address, timeout=60)
            try:
                connection.request(method, path, body)
                response = connection.getresponse()
                is_json = response.getheader("content-type") == "application/json"
                return response.status, (json.loads if is_json else bytes.decode)(response.read())
            finally:
                connection.close()

        try:
            address = urlsplit(service.stdout.readline().strip()).netloc
            assert address, service.stderr.read()
            yield ask
        finally:
            service.send_signal(signal.SIGINT)
        assert (service.stderr.read(), service.wait()) == ("", 0)


def test_a_script_is_checked_when_it_is_saved_and_a_bad_one_replaces_nothing(ask):
    assert ask("POST", "/acme/events", ORDER)[0] == 404
    assert ask("PUT", "/acme/script", TOTAL) == (200, {"saved": True})
    status, answer = ask("PUT", "/acme/script", "1\nconst = 2")
    assert (status, answer["error"]["reason"], answer["error"]["line"]) == (400, "syntax_error", 2)
    assert "default" in ask("PUT", "/acme/script", "const n = 1")[1]["error"]["message"]
    assert ask("POST", "/acme/events", ORDER) == (200, {"value": 1150})


def test_a_failed_event_is_replayed_exactly_for_its_own_tenant_even_after_the_script_has_changed(ask):
    ask("PUT", "/shop/script", TOTAL)
    status, failed = ask("POST", "/shop/events", "{}")
    assert (status, failed["error"]["line"]) == (422, 5) and "unlucky 0." in failed["error"]["message"]
    ask("PUT", "/shop/script", "export default () => 'mended'")
    status, replayed = ask("POST", f"/shop/failures/{failed['id']}/replay")
    assert (status, replayed["error"]) == (200, failed["error"]) and 0 <= float(replayed["stdout"]) < 1
    assert ask("POST", f"/acme/failures/{failed['id']}/replay")[0] == 404
    assert ask("POST", "/shop/events", "{}") == (200, {"value": "mended"})


def test_an_endless_loop_is_killed_and_charged_to_its_tenant(ask):
    ask("PUT", "/noisy/script", "export default () => { for (;;); }")
    ask("PUT", "/quiet/script", TOTAL)
    failed = ask("POST", "/noisy/events", "1")[1]
    assert ask("POST", f"/noisy/failures/{failed['id']}/replay")[1]["error"] == failed["error"]
    ask("POST", "/quiet/events", ORDER)
    used = ask("GET", "/usage")[1]
    assert used["quiet"].keys() == {"success", "cpu_ms"} and used["quiet"]["success"] == 3
    assert used["noisy"]["cpu_ms"] > used["quiet"]["cpu_ms"] > 0


def test_a_bad_event_is_refused(ask):
    ask("PUT", "/echo/script", "export default (event: unknown) => event")
    bodies = ["{", b"\xff", "[" * 60_000, '"\\ud800"', "NaN", " " * 66_000]
    assert [ask("POST", "/echo/events", body)[0] for body in bodies] == [400] * 5 + [413]
