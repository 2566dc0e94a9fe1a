"""The data behind Intl, cut down from CLDR, in the version that Node 24 has, and from the time zone database.

Every entry is under intl/data/. Each locale has a folder there, with one file for each subject, so that a job reads
only what it needs. The files of a regional locale, such as en-GB, hold only the keys that differ from its language's.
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

_CORE = Package("npm", "cldr-core@48.2.0", "5310e0c7a06c1feb83dc8e54c8584bbe0b9c2ea8320172a18d541986b124585d")
_GRAPHEMES = Package(
    "npm", "unicode-segmenter@0.17.3", "8b3549f7e4f528d4369de6dc4793ecb717e7124fede4fe180d7cc8fbf3263ff1"
)
# These have the licence of cldr-core. They are not among the group's packages, since they unpack to 300 MB.
_DATA = (
    Package("npm", "cldr-bcp47@48.2.0", "b4a4f36a891b9fde1ffeddf1b1cb7f87d025656a58415291a96b563a82700fe0"),
    Package("npm", "cldr-dates-full@48.2.0", "0256f1cefeca14f7d515be4872dda48fcdd7e75381430f25aafd0143eae5b430"),
    Package("npm", "cldr-localenames-full@48.2.0", "7f2ac7fd3b5d90f56ad127f9ed5ae67b58b3e556818f55530b9f47bb81bcde57"),
    Package("npm", "cldr-misc-full@48.2.0", "c6ba8384d7ea8701cf86935db0461379231ddd970cc41c249f4a33b9857ded3c"),
    Package("npm", "cldr-numbers-full@48.2.0", "2d17a1453c559a62112caeed52e0bcfe3cb8539c99d239ae7b7ed4d0827679d9"),
    Package("npm", "cldr-units-full@48.2.0", "754d55f183570c53029a77493302f432fb3e905df35a715f9cb022e2ebcb093c"),
)

# CLDR's names for the supported locales. A language alone also stands for its main region, as pt does for pt-BR.
_LOCALES = """
    en en-AU en-CA en-GB en-IE en-IN en-NZ en-PH en-SG en-ZA cs da de de-AT de-CH es es-419 es-AR es-CL es-CO es-MX
    es-US fi fr fr-BE fr-CA fr-CH hi id it ja ko nb nl nl-BE pl pt pt-PT ru sv tr uk vi zh zh-Hant
""".split()  # noqa: SIM905
_SYNONYMS = {"no": "nb", "no-NO": "nb", "zh-Hans": "zh", "zh-Hans-CN": "zh", "zh-Hant-TW": "zh-Hant"}


def _read_data(locales: set[str]) -> Files:
    """The files of the large packages, without those of other locales."""
    files = {}
    for package in _DATA:
        with tarfile.open(fileobj=io.BytesIO(fetch(package))) as archive:
            for entry in archive:
                path = entry.name.split("/")[1:]
                if (path[0] != "main" or path[1] in locales) and (content := archive.extractfile(entry)):
                    files["/".join(path)] = content.read()
    return files


def _locale_index(cldr: intl_locales.Cldr) -> dict[str, Any]:
    """Maps each supported tag to the name of its data and to its region, and lists the subtags that have new names."""
    likely = cldr.supplemental("likelySubtags")["likelySubtags"]
    tags = {}
    for locale in _LOCALES:
        language, *_, region = likely.get(locale, locale).split("-")
        tags[locale] = tags[f"{language}-{region}"] = [locale, region]
    tags |= {synonym: tags[locale] for synonym, locale in _SYNONYMS.items()}
    aliases = cldr.supplemental("aliases")["metadata"]["alias"]
    renamed = {
        old: alias["_replacement"]
        for kind in ("languageAlias", "scriptAlias", "territoryAlias")
        for old, alias in aliases[kind].items()
    }
    return {"locales.json": tags, "aliases.json": renamed}


def _make(core: Files) -> dict[str, Any]:
    needed = {ancestor for locale in _LOCALES for ancestor in intl_locales.Cldr(core).ancestry(locale)}
    cldr = intl_locales.Cldr(core | _read_data(needed))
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


GROUP = Group([_CORE, _GRAPHEMES], _generate)
