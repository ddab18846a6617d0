import threading

import pytest
from napari.qt.threading import GeneratorWorker

from napari_pbnn.viewer.jobs import JobRunner, once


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


def test_our_runner_reports_it(qtbot):
    runner, heard = JobRunner(), []
    runner.start(failing(), step=heard.append, done=heard.append, failed=heard.append)
    qtbot.waitUntil(lambda: not runner.busy, timeout=60_000)
    assert [str(each) for each in heard] == ["1", "Unexpected RuntimeError: shapes differ"]


def test_each_job_has_a_thread_of_its_own_which_ends_with_it(qtbot):
    runner, threads = JobRunner(), []
    for _ in range(2):
        runner.start(once(threading.current_thread), done=threads.append, failed=pytest.fail)
        qtbot.waitUntil(lambda: not runner.busy, timeout=60_000)
    assert len({*threads, threading.main_thread()}) == 3
    assert not any(thread.is_alive() for thread in threads)


def test_a_replaced_job_is_closed_before_the_next_starts_and_is_not_heard_again(qtbot):
    runner, order, heard, begun = JobRunner(), [], [], threading.Event()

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

    runner.start(endless(), step=hear, done=hear, failed=hear)
    assert begun.wait(60)  # A yield is now on its way, and has not been delivered.
    runner.start(second(), step=hear, done=hear, failed=hear)
    qtbot.waitUntil(lambda: not runner.busy, timeout=60_000)
    assert order == ["first closed", "second begun"]
    assert heard == [False, "fresh"]


def test_a_function_that_reports_is_unwound_by_a_cancel_and_its_end_is_heard(qtbot):
    runner, heard, begun = JobRunner(), [], threading.Event()

    def training(report):
        try:
            while True:
                report(None)
                begun.set()
        finally:
            heard.append("checkpoint saved")

    runner.ended.connect(lambda: heard.append("ended"))
    runner.start(training, done=heard.append, failed=heard.append)
    assert begun.wait(60)
    runner.cancel()
    qtbot.waitUntil(lambda: not runner.busy, timeout=60_000)
    assert heard == ["checkpoint saved", "ended"]
