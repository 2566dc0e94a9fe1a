"""The data behind Intl, cut down from CLDR, in the version that Node 24 has, and from the time zone database.

Every entry is under intl/data/. Each locale has a folder there, with one file for each subject, so that a job reads only
what it needs. The files of a regional locale, such as en-GB, hold only the keys that differ from those of its language.
"""

import importlib.metadata
import io
import json
import tarfile
from pathlib import Path
from typing import Any

from engine_build.library import Group, intl_locales, intl_zones
from engine_build.packages import Files, Package, fetch
from engine_build.steps import cached

_CORE = Package("npm", "cldr-core@48.0.0", "3b739a175e47e50905050a34612584fd5590c9352b11f36e3498eacff1c9aa94")
# These have the licence of the one above. They are not among the group's packages, since they unpack to 280 MB.
_DATA = (
    Package("npm", "cldr-bcp47@48.2.0", "b4a4f36a891b9fde1ffeddf1b1cb7f87d025656a58415291a96b563a82700fe0"),
    Package("npm", "cldr-dates-full@48.0.0", "72fece9f1c86dc2a5e5ae71fdece65f0dc9907ce4371453b3033cb6ed0c2438b"),
    Package("npm", "cldr-misc-full@48.0.0", "c72d7aef0022206f0c65bbad9fb3d5524078c89066febb397d94cca9e2983176"),
    Package("npm", "cldr-numbers-full@48.0.0", "d3d12515b0f6f7c4b5f82586b52b16164a0cffbf4d45a9f2bd894380a96b1cb3"),
    Package("npm", "cldr-units-full@48.0.0", "702cec5d8caa9c1c323188eab426262003f45d1a58fc7ad073be4c7128ee8137"),
)

# CLDR's names for the supported locales. A language alone also stands for its main region, as pt does for pt-BR.
_LOCALES = """
    en en-AU en-CA en-GB en-IE en-IN en-NZ en-SG en-ZA cs da de de-AT de-CH es es-419 es-AR es-CL es-CO es-MX es-US fi
    fr fr-BE fr-CA fr-CH id it ja ko nb nl nl-BE pl pt pt-PT ru sv tr uk vi zh
""".split()  # noqa: SIM905


def _read_data() -> Files:
    """The files of the large packages, without those of other locales."""
    files = {}
    for package in _DATA:
        with tarfile.open(fileobj=io.BytesIO(fetch(package))) as archive:
            for entry in archive:
                path = entry.name.split("/")[1:]
                if (path[0] != "main" or path[1] in _LOCALES) and (content := archive.extractfile(entry)):
                    files["/".join(path)] = content.read()
    return files


def _locale_index(cldr: intl_locales.Cldr) -> dict[str, Any]:
    """Maps each supported tag to the name of its data and to its region, and lists the subtags that have new names."""
    likely = cldr.supplemental("likelySubtags")["likelySubtags"]
    tags = {}
    for locale in _LOCALES:
        language, _, region = locale.partition("-")
        _, script, main_region = likely[language].split("-")
        tags[locale] = tags[f"{language}-{region or main_region}"] = [locale, region or main_region]
        if language == "zh":
            tags[f"zh-{script}"] = tags[f"zh-{script}-{main_region}"] = tags[locale]
    aliases = cldr.supplemental("aliases")["metadata"]["alias"]
    renamed = {
        old: alias["_replacement"]
        for kind in ("languageAlias", "scriptAlias", "territoryAlias")
        for old, alias in aliases[kind].items()
    }
    return {"locales.json": tags, "aliases.json": renamed}


def _make(core: Files) -> dict[str, Any]:
    cldr = intl_locales.Cldr(core | _read_data())
    entries = _locale_index(cldr) | intl_zones.entries(cldr)
    fractions = cldr.supplemental("currencyData")["currencyData"]["fractions"]
    entries["currency_digits.json"] = {code: int(it["_digits"]) for code, it in fractions.items()}
    subjects = {it: intl_locales.subjects(cldr, it, entries["locales.json"][it][1]) for it in _LOCALES}
    for locale, own in subjects.items():
        for subject, data in own.items():
            base = subjects[locale.partition("-")[0]][subject] if "-" in locale else {}
            changes = {key: data.get(key) for key in base | data if data.get(key) != base.get(key)}
            entries[f"{locale}/{subject}.json"] = changes
    texts = {name: json.dumps(data, ensure_ascii=False, separators=(",", ":")) for name, data in entries.items()}
    return texts | {"plurals.js": intl_locales.plural_rules(cldr, _LOCALES)}


def _generate(packages: dict[str, Files]) -> Files:
    inputs = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("intl*.py"))]
    inputs.append(importlib.metadata.version("tzdata").encode())
    made = cached("cutting down CLDR", inputs, lambda: json.dumps(_make(packages[_CORE.name])).encode())
    return {f"intl/data/{name}": text.encode() for name, text in json.loads(made).items()}


GROUP = Group([_CORE], _generate)
