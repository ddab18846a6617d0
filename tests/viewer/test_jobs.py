import threading

import pytest
from napari.qt.threading import GeneratorWorker
from qtpy.QtCore import QThreadPool

from napari_pbnn.viewer import jobs
from napari_pbnn.viewer.jobs import JobRunner


def failing():
    yield 1
    raise RuntimeError("shapes differ")


def test_napari_s_own_generator_worker_swallows_a_runtime_error(qapp):
    worker, heard = GeneratorWorker(failing), []
    worker.errored.connect(heard.append)
    worker.finished.connect(lambda: heard.append("finished"))
    with pytest.warns(RuntimeWarning, match="shapes differ"):
        worker.run()
    assert heard == []


def test_a_lane_reports_it(qtbot):
    lane, heard = JobRunner(), []
    lane.start(failing(), step=heard.append, done=heard.append, failed=heard.append)
    qtbot.waitUntil(lambda: not lane.busy, timeout=60_000)
    assert [str(each) for each in heard] == ["1", "Unexpected RuntimeError: shapes differ"]


@pytest.mark.parametrize("cured", [False, True])
def test_a_pool_s_thread_keeps_its_python_state_from_job_to_job(qtbot, monkeypatch, cured):
    if not cured:
        monkeypatch.setattr(jobs, "_keep_thread_state", lambda: None)
    QThreadPool.globalInstance().waitForDone()  # This ends the threads of earlier tests.
    lane, own, seen = JobRunner(), threading.local(), []

    def count(_):
        own.jobs = getattr(own, "jobs", 0) + 1
        return threading.get_native_id(), own.jobs

    while len(dict(seen)) == len(seen):  # until one thread has had two jobs
        lane.start(count, done=seen.append, failed=pytest.fail)
        qtbot.waitUntil(lambda: not lane.busy, timeout=60_000)
    assert seen[-1][1] == 1 + cured


def test_a_replaced_job_is_closed_before_the_next_starts_and_is_not_heard_again(qtbot):
    lane, order, heard, begun = JobRunner(), [], [], threading.Event()

    def endless():
        try:
            while True:
                yield "stale"
                begun.set()
                threading.Event().wait(0.01)
        finally:
            order.append("first closed")

    def second():
        order.append("second begun")
        yield threading.current_thread() is threading.main_thread()
        return "fresh"

    def hear(value):
        assert threading.current_thread() is threading.main_thread()
        heard.append(value)

    lane.start(endless(), step=hear, done=hear, failed=hear)
    assert begun.wait(60)  # A yield is now on its way, and has not been delivered.
    lane.start(second(), step=hear, done=hear, failed=hear)
    qtbot.waitUntil(lambda: not lane.busy, timeout=60_000)
    assert order == ["first closed", "second begun"]
    assert heard == [False, "fresh"]


def test_a_function_that_reports_is_unwound_by_a_cancel_and_its_end_is_heard(qtbot):
    lane, heard, begun = JobRunner(), [], threading.Event()

    def training(report):
        try:
            while True:
                report(None)
                begun.set()
        finally:
            heard.append("checkpoint saved")

    lane.ended.connect(lambda: heard.append("ended"))
    lane.start(training, done=heard.append, failed=heard.append)
    assert begun.wait(60)
    lane.cancel()
    qtbot.waitUntil(lambda: not lane.busy, timeout=60_000)
    assert heard == ["checkpoint saved", "ended"]
