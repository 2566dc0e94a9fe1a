"""The owner's JavaScript packages, from their folders to the jobs that use them."""

import json

import pytest

from sandpool import Pool, RejectedError
from sandpool.packages.javascript import gather


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return folder


INSTALLED = {
    "node_modules/shop/package.json": {
        "dependencies": {"rates": "1", "@tax/rules": "1"},
        "optionalDependencies": {"speedup": "1", "absent": "1"},
    },
    "node_modules/shop/index.js": """
        const random = Math.random, atLoad = random()
        setInterval(() => {}, 1)
        module.exports = {
          rates: [require('rates'), require('@tax/rules')], basket: [], random, atLoad, late: () => require('./late'),
        }""",
    "node_modules/shop/late.js": "module.exports = 'late'",
    "node_modules/shop/.env": "secret",
    "node_modules/rates/index.js": "module.exports = 1",
    "node_modules/@tax/rules/package.json": {"dependencies": {"rates": "2"}},
    "node_modules/@tax/rules/index.js": "module.exports = require('rates')",
    "node_modules/@tax/rules/node_modules/rates/index.js": "module.exports = 2",
    "node_modules/speedup/build/speedup.node": "",
    "node_modules/unnamed/index.js": "",
    "modern/package.json": {"name": "@us/modern", "type": "module", "exports": {".": "./main.js"}},
    "modern/main.js": "import shop from 'shop'; export const count = () => shop.basket.length",
    "prices.ts": "export const withTax = (cents: number) => cents * 1.2",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write(tmp_path_factory.mktemp("packages"), INSTALLED)


def test_jobs_use_packages_and_their_dependencies_and_leave_nothing_in_them(folder):
    entries = [folder / "node_modules/shop", folder / "modern", folder / "prices.ts"]
    with Pool("javascript", workers=1, packages={"javascript": entries}) as pool:

        def value(code, **options):
            return pool.run("javascript", code, **options).check().value

        assert value("require('shop').rates") == [1, 2]
        assert value("import {withTax} from 'prices'; [withTax(10), require('shop').late()]") == [12, "late"]
        fills = "import {basket} from 'shop'; import {count} from '@us/modern'; basket.push(1); count()"
        assert [value(fills), value(fills), value("require('@us/modern').count()")] == [1, 1, 0]
        assert value("import modern, {count} from '@us/modern'; modern.count === count") is True
        draws = [value("const shop = require('shop'); [shop.random(), shop.atLoad]") for _ in range(3)]
        assert len({number for draw in draws for number in draw}) == 4
        assert value("require('shop')", files={"node_modules/shop.js": "module.exports = 'own'"}) == "own"
        assert value("[args, typeof module, Object.keys(module.exports)]") == [{}, "undefined", []]
        assert "are shop, @us/modern, prices" in pool.run("javascript", "require('unnamed')").failure.message
        assert "needs native code" in pool.run("javascript", "require('speedup')").failure.message
        assert "shop, @us/modern, prices" in pool.describe("javascript")


def test_a_package_that_fails_to_load_is_refused_by_name(tmp_path):
    write(tmp_path, {"faulty.js": "\nrequire('left-pad')"})
    with pytest.raises(RejectedError, match=r"(?s)faulty failed to load: .*'left-pad'.*faulty\.js:2"):
        Pool("javascript", packages={"javascript": [tmp_path / "faulty.js"]})


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({}, "does not exist"),
        ({"a/binding.gyp": ""}, "'a' needs native code"),
        (
            {"a/package.json": {"dependencies": {"b": "1"}}, "node_modules/b/b.node": ""},
            "'b', which 'a' depends on, needs native code",
        ),
        ({"a/package.json": {"dependencies": {"b": "1"}}}, "'b', which is not installed"),
        ({"a/package.json": {"dependencies": {"../b": "1"}}, "b/index.js": ""}, "not the name of a package"),
        ({"a/package.json": {"name": "../sandbox"}}, "cannot be imported"),
        ({"a/package.json": "{"}, "package.json that cannot be used"),
        ({"a": ""}, "must be a folder, or a file that ends in"),
    ],
)
def test_what_cannot_be_gathered_is_refused_by_name(tmp_path, files, said):
    with pytest.raises(RejectedError, match=said):
        gather([write(tmp_path, files) / "a"])


def test_neither_dot_files_nor_links_to_elsewhere_are_gathered(tmp_path):
    write(tmp_path, {"a/index.js": "", "a/.env": "secret", "private/key": "secret"})
    for name, target in {
        "same.js": "index.js",
        "env": ".env",
        "key": "../private/key",
        "up": "..",
        "self": "self",
    }.items():
        (tmp_path / "a" / name).symlink_to(target)
    assert list(gather([tmp_path / "a"]).files) == ["/node_modules/a/index.js", "/node_modules/a/same.js"]


def test_dependencies_are_found_beside_the_real_folder_as_pnpm_lays_them_out(tmp_path):
    store = tmp_path / "node_modules/.pnpm/a@1/node_modules"
    write(store, {"a/package.json": {"dependencies": {"b": "1"}}, "b/package.json": {"dependencies": {"a": "1"}}})
    (tmp_path / "node_modules/a").symlink_to(store / "a")
    files = gather([tmp_path / "node_modules/a"]).files
    assert list(files) == ["/node_modules/a/package.json", "/node_modules/b/package.json"]


def test_a_whole_node_modules_folder_is_refused_with_advice(tmp_path):
    with pytest.raises(RejectedError, match="name each"):
        gather([write(tmp_path, {"node_modules/a/index.js": ""}) / "node_modules"])
