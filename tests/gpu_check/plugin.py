"""What a stage adds to pytest: a sample of the tests, outcomes that outlast a kill, and fresh workers."""

import collections
import json
import os
import zlib
from pathlib import Path

import pytest


def pytest_addoption(parser):
    parser.addoption("--events", type=Path, required=True, help="the file that gets a line for each outcome")
    parser.addoption("--sample", type=int, default=1, help="run about one test in so many")


def pytest_configure(config):
    is_worker = hasattr(config, "workerinput")
    config.pluginmanager.register(Restarter() if is_worker else Recorder(config.getoption("events")))


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """Every stage takes the same ops. Of the other tests, each file keeps its first."""
    step, seen, kept = config.getoption("sample"), collections.Counter(), []
    for item in items:
        subject = getattr(item, "callspec", None) and item.callspec.params.get("subject")
        number = zlib.crc32(subject.name.encode()) if subject and seen[item.path] else seen[item.path]
        seen[item.path] += 1
        if number % step == 0:
            kept.append(item)
    items[:] = kept


class Recorder:
    def __init__(self, path):
        self.path = path

    def pytest_collectreport(self, report):
        if not report.passed:
            self.write(report)

    def pytest_runtest_logreport(self, report):
        if report.when == "call" or not report.passed:
            self.write(report)

    def write(self, report):
        crash = getattr(report.longrepr, "reprcrash", None)
        lines = crash.message.strip().splitlines()[:1] if crash else report.longreprtext.strip().splitlines()[-1:]
        with self.path.open("a") as file:
            print(json.dumps([report.nodeid, report.outcome, "".join(lines)[:200]]), file=file)


class Restarter:
    """After an illegal address a process's every CUDA call fails, and so would all its later tests."""

    has_failed = False

    def pytest_runtest_logreport(self, report):
        self.has_failed |= report.failed

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logfinish(self):
        from opsmith.runtime.backend import gpu_backend

        if self.has_failed:
            self.has_failed = False
            try:
                gpu_backend().synchronize()
            except Exception:
                os._exit(1)
