"""Runs one module of CPython's tests, and prints a line of JSON as each test starts and ends.

`run.py` runs this as a job in the guest, and as a program in a native CPython for comparison.
"""

import importlib
import json
import os
import re
import sys
import time
import traceback
import types
import unittest
from pathlib import Path

# CPython skips some tests on WASI because they are known to fail there. Those are the ones that we most want to see.
PLATFORM_EXCUSE = re.compile(r"WASI|musl|IEE+ 754-2008")
START = time.monotonic()


def emit(**event):
    os.write(1, b"\n@@" + json.dumps(event).encode() + b"\n")


class Reporter(unittest.TestResult):
    """Gives each test one outcome. A test with subtests has failed if any of them has."""

    def __init__(self):
        super().__init__()
        self.current = None

    def startTest(self, test):
        self.current = {"test": test.id(), "outcome": "passed", "detail": "", "trace": ""}
        emit(started=test.id(), position=test.position, seconds=time.monotonic() - START)

    def stopTest(self, test):
        # When the guest refuses a time zone, the test that asked for it leaves TZ set, which would fail later tests.
        os.environ.pop("TZ", None)
        if self.current is not None:
            emit(**self.current)
        self.current = None

    def record(self, test, outcome, detail, trace=""):
        if self.current is None:  # It happened while a class or a module was being set up.
            emit(test=test.id(), outcome=outcome, detail=detail, trace=trace)
        elif self.current["outcome"] != "failed":
            self.current.update(outcome=outcome, detail=detail, trace=trace)

    def addError(self, test, error):
        detail = f"{error[0].__name__}: {error[1]}".splitlines()[0][:200]
        self.record(test, "failed", detail, "".join(traceback.format_exception(error[1], limit=-6))[-3000:])

    addFailure = addError

    def addSubTest(self, test, subtest, error):
        if error is not None:
            self.addError(test, error)

    def addSkip(self, test, reason):
        self.record(test, "skipped", str(reason))

    def addUnexpectedSuccess(self, test):
        self.record(test, "failed", "unexpected success")


def flatten(suite):
    for test in suite:
        if isinstance(test, unittest.TestSuite):
            yield from flatten(test)
        else:
            yield test


def load_package(name):
    """Load a package's test modules by name, because unittest's discovery needs `test` to be on `sys.path`."""
    package = importlib.import_module(name)
    folder = Path(package.__file__).parent

    def load_package_tests(_folder, loader, tests, _pattern):
        for base, _, files in sorted(os.walk(folder)):
            for file in sorted(files):
                if file.startswith("test") and file.endswith(".py"):
                    parts = Path(base, file).relative_to(folder).with_suffix("").parts
                    module = ".".join((name, *parts))
                    try:
                        tests.addTests(loader.loadTestsFromModule(importlib.import_module(module)))
                    except unittest.SkipTest as skip:
                        emit(test=module, outcome="skipped", detail=str(skip), trace="")
        return tests

    package.load_package_tests = load_package_tests
    if hasattr(package, "support"):
        package.support.load_package_tests = load_package_tests
    return unittest.defaultTestLoader.loadTestsFromModule(package)


def run(module, first):
    skip_if = unittest.skipIf
    unittest.skipIf = lambda condition, reason: skip_if(condition and not PLATFORM_EXCUSE.search(reason), reason)
    support = importlib.import_module("test.support")
    support.verbose = 0
    # The tests that ask for the "cpu" resource take minutes in the other modules: those of hashlib each hash 4 GB.
    support.use_resources = {"decimal": None} | ({"cpu": None} if module in ("test_json", "test_re") else {})
    tests = list(flatten(load_package(f"test.{module}")))
    for position, test in enumerate(tests):
        test.position = position
    unittest.TestSuite(tests[first:]).run(Reporter())
    emit(finished=True)


def import_tests_from(folder):
    sys.modules["test"] = types.ModuleType("test")
    sys.modules["test"].__path__ = [folder]
    sys.modules["test"].__file__ = f"{folder}/__init__.py"


if sys.platform == "wasi":
    import_tests_from("/sandbox/test")
    os.chdir("/tmp")  # The tests leave files, which need not be returned.
    run(args["module"], args["first"])  # noqa: F821
elif __name__ == "__main__":  # A test that starts a process imports this file again.
    import_tests_from(sys.argv[1])
    run(sys.argv[2], int(sys.argv[3]))
