import json
import re
import threading
import time

import numpy as np
import pytest

import opsmith
from opsmith.profiler import Profiler, RecordEvent
from opsmith.runtime.core import timeline


def launches(profile):
    return {row.name: row.launches for row in profile.op_times()}


def test_each_launch_is_timed_under_its_op_and_only_while_it_runs(capsys):
    x = opsmith.ones([1000])
    with Profiler() as profile:
        x + x, x + x, x.exp(), x.reshape([10, -1])
        time.sleep(0.01)
    x.exp()
    assert launches(profile) == {"add": 2, "exp": 1}
    events = profile.events()
    assert [event.name for event in events] == ["add", "add", "exp"]
    assert all(0 < event.start < event.start + event.duration < profile.seconds - 0.009 for event in events)
    profile.summary(time_unit="us")
    assert re.search(r"add +2 .*outside kernels", capsys.readouterr().out, re.DOTALL)
    with profile:
        x.exp()
    assert launches(profile) == {"exp": 1}


def test_programs_and_groups_are_seen_as_they_run():
    chain, x = opsmith.jit.to_static(lambda x: (x * x + x).tanh()), opsmith.ones([8])
    weights = [opsmith.to_tensor([1.0], stop_gradient=False) for _ in range(3)]
    optimizer = opsmith.optimizer.SGD(0.1, weights)
    sum(weights).backward()
    chain(x), optimizer.step()
    with Profiler() as profile:
        chain(x), optimizer.step()
    assert launches(profile) == {"multiply+add+tanh": 1, "sgd_": 1}


def test_the_trace_has_threads_and_the_users_events(tmp_path):
    x = opsmith.ones([4])
    with Profiler() as profile, RecordEvent("outer"):
        thread = threading.Thread(target=RecordEvent("worker")(x.exp))
        thread.start()
        thread.join()
        x + x
    profile.export(tmp_path / "trace.json")
    events = {event["name"]: event for event in json.loads((tmp_path / "trace.json").read_text())["traceEvents"]}
    assert {name: event["tid"] for name, event in events.items()} == {"outer": 0, "worker": 1, "exp": 1, "add": 0}
    for outer, inner in ((events["outer"], events["add"]), (events["worker"], events["exp"])):
        assert outer["ts"] < inner["ts"] < inner["ts"] + inner["dur"] < outer["ts"] + outer["dur"]


def test_a_full_profile_says_so():
    x = opsmith.ones([4])
    with pytest.warns(RuntimeWarning, match="lacks the last 2 launches"), Profiler() as profile:
        timeline.log()[timeline.COUNT] = timeline.CAPACITY - 1
        results = [x + x for _ in range(3)]
    assert launches(profile) == {"add": 1}
    np.testing.assert_array_equal(results[-1], 2)


def test_misuse_is_named(tmp_path):
    profile = Profiler()
    for call, words in [(profile.stop, "not running"), (profile.summary, "stopped"), (RecordEvent("a").end, "begun")]:
        with pytest.raises(RuntimeError, match=words):
            call()
    with profile, pytest.raises(RuntimeError, match="running already"):
        Profiler().start()
    with pytest.raises(ValueError, match="'pb'"):
        profile.export(tmp_path / "trace", "pb")
    with pytest.raises(ValueError, match="'hours'"):
        profile.summary(time_unit="hours")
