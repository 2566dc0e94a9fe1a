"""Imports NumPy and pandas into the image, and fits them to jobs. Only the engine that holds them has this package."""

import importlib
import zoneinfo

from _sandpool import library, packages

from _sandpool_numpy import generators, rehearsal, values, versions

# pandas and NumPy would import these at first use, which would be in every job.
_PRELOADED = """
    dateutil.parser dateutil.relativedelta dateutil.rrule gzip numpy.char numpy.fft numpy.linalg numpy.ma
    numpy.polynomial numpy.rec numpy.strings pandas.core.methods.to_dict pandas.core.reshape.reshape
    pandas.io.formats.csvs pandas.io.formats.html pandas.io.formats.string
"""


def _give_dateutil_its_zones() -> None:
    """It would read them from the package tzdata. The engine has that data already, for `zoneinfo`."""
    source = importlib.import_module("dateutil._tzdata_impl")

    def open_zone(key: str) -> object:
        try:
            return library.open_zone(key)
        except zoneinfo.ZoneInfoNotFoundError:
            raise source.TZFileNotFound("Time zone not found: %s", zone_key=key) from None

    vars(source).update(_load_tzdata=open_zone, _load_tzdata_keys=lambda: sorted(zoneinfo.available_timezones()))


def install() -> None:
    for name in _PRELOADED.split():
        importlib.import_module(name)
    _give_dateutil_its_zones()
    packages.names[:] = ["numpy", "pandas", "dateutil"]
    generators.install()
    values.install()
    versions.install()
    rehearsal.run()
