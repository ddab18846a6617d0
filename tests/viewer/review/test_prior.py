"""Comparing with a prior that is another case of the review."""

from dataclasses import replace

from model_fixtures import write_case
from review_files import ball
from soaking.shown import check_comparison


def test_an_approved_case_is_the_prior_of_the_next(begin, room, tmp_path, monkeypatch, qapp):
    first = ball(0)
    again = replace(first, sequences={name: 2 * image for name, image in first.sequences.items()})
    for name, case in {"a": first, "b": again, "c": ball(1)}.items():
        write_case(case, tmp_path / "scans" / name)
    reader, follow_up = begin(tmp_path / "scans"), room.window.follow_up
    shown = follow_up.controller.state
    reader.press("Ctrl+1")
    assert reader.state.record.name == "b"
    monkeypatch.setattr("qtpy.QtWidgets.QInputDialog.getItem", lambda *_, **__: ("a", True))
    follow_up.sources["From this review…"]()
    reader.wait()
    assert "cannot be told from no change" in follow_up.shown.panel.headline.text()
    assert room.window.output.prior_of(reader.state.result.case).case.name == "a"

    volume = shown.pair.regions["whole"].after_ml
    reader.press("E")
    reader.drag(reader.at((14, 16, 12)), reader.at((14, 16, 22)))
    reader.wait()
    assert shown.pair.regions["whole"].after_ml == round(reader.state.result.volume_ml, 3) < volume
    assert check_comparison(follow_up, reader.state.result.case, reader.state.masks)
    reader.press("Right")
    assert (follow_up.shown, shown.studies) == (None, ())
    qapp.processEvents()
