import pytest

from sandpool import Pool, RejectedError
from sandpool.packages.jq import gather


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


def test_filters_import_the_owners_modules_and_data(tmp_path):
    files = {
        "lib/money.jq": '\ufeffimport "rates" as $rates;\r\ndef euros: . * $rates[0].eur;\r\n',
        "lib/rates.json": '{"eur": 2}',
        "lib/report.jq": "map(.total)",
        "lib/drafts/broken.jq": "def",
        "one.jq": "def one: 1;",
        "unnamed.jq": "def two: 2;",
    }
    write(tmp_path, files)
    with Pool("jq", workers=1, packages={"jq": [tmp_path / "lib", str(tmp_path / "one.jq")]}) as pool:
        code = 'import "money" as money; include "one"; one | money::euros'
        assert pool.run("jq", code).check().values == [2]
        assert pool.run("jq", code, files={"x/one.jq": "def one: 5;"}, flags=["-L", "x"]).check().values == [10]
        assert pool.run("jq", code).check().values == [2]
        assert pool.run("jq", '"one" | modulemeta.defs').check().values == [["one/0"]]
        missing = pool.run("jq", 'include "unnamed"; .').failure.message
        assert "module not found: unnamed" in missing
        assert "the packages are drafts/broken, money, rates (data), report, one" in missing
        assert pool.run("jq", 'include "drafts/broken"; .').failure.reason == "syntax_error"
        clean = pool.run("jq", "$ARGS.named, .", files={"rates.json": "3"}).check()
        assert (clean.values, clean.stderr) == ([{}, 3], "")
        assert "money, rates (data)" in pool.describe("jq")


@pytest.mark.parametrize(
    ("entry", "text", "said"),
    [("", "def f: ;", r"syntax error.*bad\.jq, line 1"), ("bad.jq", ".a", r"bad\.jq has a main expression")],
)
def test_a_module_that_does_not_parse_is_refused_when_the_pool_is_made(tmp_path, entry, text, said):
    write(tmp_path, {"bad.jq": text})
    with pytest.raises(RejectedError, match=said):
        Pool("jq", packages={"jq": [tmp_path / entry]})


@pytest.mark.parametrize(("name", "said"), [("gone", "does not exist"), ("a/b.txt", "must be"), ("a", "holds no")])
def test_an_entry_with_no_module_is_refused_by_name(tmp_path, name, said):
    write(tmp_path, {"a/b.txt": ""})
    with pytest.raises(RejectedError, match=f"{name}' {said}"):
        gather([tmp_path / name])


def test_only_modules_and_data_inside_the_folder_are_taken(tmp_path):
    names = ["lib/a/a.jq", "lib/b/jq/main.jq", "lib/notes.txt", "lib/.key.json", "lib/.git/c.json", "out/key.json"]
    write(tmp_path, dict.fromkeys(names, ""))
    links = {"same.jq": "a/a.jq", "key.json": "../out/key.json", "out": "../out", "a/up": "..", "k.json": ".key.json"}
    for name, target in (links | {"loop.jq": "loop.jq"}).items():
        (tmp_path / "lib" / name).symlink_to(target)
    bundle = gather([tmp_path / "lib"])
    assert [name.removeprefix("/packages/jq/0/") for name in bundle.files] == ["a/a.jq", "b/jq/main.jq", "same.jq"]
    assert bundle.names == ["a", "b", "same"]
