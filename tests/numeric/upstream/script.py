"""Runs one file of NumPy's or pandas' tests with pytest, in the guest. run.py reads the lines that this prints."""

import importlib
import json
import sys
from pathlib import Path
from types import ModuleType
from unittest.mock import MagicMock

import pytest

OUT = sys.stdout
OPTIONS = "--assert=plain --capture=no --tb=line --import-mode=importlib -p no:terminal -p no:cacheprovider"
OPTIONS += " -p no:faulthandler -p no:logging -p no:threadexception -p no:unraisableexception -p no:junitxml"
OPTIONS += " --basetemp=/tmp/pytest"


def say(**event):
    print(f"\n@@{json.dumps(event)}", file=OUT, flush=True)


class Absent(ModuleType):
    """Stands in for a module that the guest lacks, so that a file which imports it loses only the tests that use it."""

    is_collecting = True

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return MagicMock() if Absent.is_collecting else pytest.skip(f"it needs {self.__name__}")


class Reporter:
    def pytest_addoption(self, parser):
        parser.addoption("--tb", dest="tbstyle")  # The terminal's plugin, which is slow, would add this.

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items):
        Absent.is_collecting = False
        items[:] = items[args["first"] :]

    def pytest_collectreport(self, report):
        if not report.passed:
            say(test=report.nodeid, outcome=report.outcome, detail=str(report.longrepr)[-600:])

    def pytest_runtest_logstart(self, nodeid):
        say(started=nodeid)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item, call):
        item._repr_failure_py = lambda failure, style=None: failure.exconly()[:600]  # It is far quicker than pytest's.
        report = yield
        if call.when == "call" or (call.when == "setup" and not report.passed):
            say(test=item.nodeid, outcome=report.outcome, detail=str(report.longrepr) if report.failed else "")
        return report


library = args["file"].partition("/")[0]
# The tests import their neighbours as parts of the library, though the engine holds none of them.
for folder in Path(library).glob("**/tests"):
    if "tests" not in folder.parent.parts:
        importlib.import_module(".".join(folder.parent.parts)).__path__.append(str(folder.parent.absolute()))
importlib.import_module("numpy.ctypeslib")  # It must find that ctypes is absent, and not the stand-in.
sys.modules.update({name: Absent(name) for name in ("ctypes", "mmap")})
importlib.import_module("pandas.compat").IS64 = True  # The tests choose by this what width of integer to expect.
OPTIONS += " --no-strict-data-files" * (library == "pandas")  # Its sdist leaves them out.
sys.stdout = sys.stderr = Path("/dev/null").open("w")  # noqa: SIM115
status = pytest.main([args["file"], "-m", "not slow and not network", *OPTIONS.split()], plugins=[Reporter()])
say(finished=int(status))
