"""The `files` of a request and of its answer, through one real `sandpool serve`."""

from base64 import b64decode, encodebytes

import pytest

from sandpool.vault import Vault
from tests.drivers import Client, derive

EVERY_BYTE = bytes(range(256))
COPY = "import os, shutil\nos.mkdir('out')\nfor n in os.listdir('in'): shutil.copyfile(f'in/{n}', f'out/{n}')"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("wire")
    (made / "root").mkdir()
    (made / "root/bytes.bin").write_bytes(EVERY_BYTE)
    (made / "outside").write_text("private")
    (made / "root/link").symlink_to(made / "outside")
    return made


@pytest.fixture(scope="module")
def client(folder, private_folders):
    with Client("--enable", "python", "--root", folder / "root", "--vault", folder / "root/vault") as connected:
        yield connected


def test_each_kind_of_file_comes_back_exactly_and_the_vault_does_not_claim_them(client, folder):
    stored = client.ask({"op": "store", "text": "kept"})["outputId"]
    files = [
        {"name": "in/text", "text": "\ufeffé\r\n\0"},
        {"name": "in/empty", "base64": ""},
        {"name": "in/base64", "base64": encodebytes(EVERY_BYTE).decode()},
        {"name": "in/path", "path": "bytes.bin"},
        {"name": "in/stored", "outputId": stored},
    ]
    answer = client.ask(derive(COPY, "python", files=files, format="rows"))
    assert {
        file["name"]: file["text"] if "text" in file else b64decode(file["base64"]) for file in answer["files"]
    } == {
        "out/text": "\ufeffé\r\n\0",
        "out/empty": "",
        "out/base64": EVERY_BYTE,
        "out/path": EVERY_BYTE,
        "out/stored": "kept",
    }
    assert answer["persistence"] == {"status": "vaulted", "recoverability": "exact", "files": "not_persisted"}
    assert "file|256|-|out/path\n" in answer["rows"]
    with Vault(folder / "root/vault") as vault:
        assert vault.list(limit=1)[0].lineage.source_ids == (stored,)


def test_a_file_that_does_not_fit_is_named_and_the_job_still_succeeds(client):
    files = [{"name": "in/large", "path": "bytes.bin"}]
    answer = client.ask(derive(COPY, "python", files=files, limits={"maxOutputBytes": 100}))
    assert (answer["deriveExecution"]["status"], answer["filesOmitted"]) == ("success", ["out/large"])
    assert "files" not in answer


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ([{"name": "a", "path": "../outside"}], "outside the owner's --root"),
        ([{"name": "a", "path": "link"}], "outside the owner's --root"),
        ([{"name": "a", "path": "vault"}], "into the vault"),
        ([{"name": "a", "path": "."}], "not a regular file"),
        ([{"name": "a", "path": "bytes.bin"}, {"name": "b", "path": "bytes.bin"}], "past maxFileBytes (300)"),
        ([{"name": "../a", "text": ""}], "must be a relative path"),
        ([{"name": "a", "text": ""}] * 2, "two files have the name 'a'"),
        ([{"name": "a", "text": "", "base64": ""}], "exactly one of"),
        ([{"name": "a", "base64": "-_-_"}], "standard alphabet"),
        ([{"text": ""}], "`name`"),
    ],
)
def test_a_file_that_breaks_a_rule_is_refused_with_the_cause(client, files, cause):
    answer = client.ask(derive("1", "python", files=files, limits={"maxFileBytes": 300}))
    assert (answer["toolStatus"], answer["deriveExecution"]["status"]) == ("error", "rejected")
    assert cause in answer["failure"]["message"]
