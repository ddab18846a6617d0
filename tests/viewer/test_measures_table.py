"""The table of measures that the dock and the review show."""

from qtpy.QtWidgets import QApplication, QFileDialog

from napari_pbnn.viewer.measures import MeasuresTable


def test_it_follows_the_result_and_is_never_stale(qtbot, regions_result, tmp_path, monkeypatch):
    qtbot.addWidget(table := MeasuresTable())

    def wait():
        qtbot.waitUntil(lambda: not table.busy, timeout=600_000)

    table.show_result(regions_result)
    wait()
    assert table.table.texts()[0][:2] == ["Whole tumour", f"{regions_result.volume_ml:.1f} mL"]
    labels = regions_result.labels * 0
    labels[4:16, 10:30, 10:25] = 3
    table.show_result(regions_result.corrected(labels))
    assert (table.table.texts(), table.finding.text()) == ([], "Measuring…")
    wait()
    titles = [row[0] for row in table.table.texts()]
    with qtbot.waitSignal(table.went_to) as went:
        table.table.choose(titles.index("RANO diameters"))
    assert labels[went.args[0]] == 3

    table.copy()
    assert "Enhancing tumour: 3.6 mL" in (copied := QApplication.clipboard().text())
    chosen = (str(tmp_path / "case.1"), "Text (*.txt)")
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: chosen)
    table.save_report()
    wait()
    written = (tmp_path / "case.1.txt").read_text(encoding="utf-8")
    assert table.finding.text() in copied and table.finding.text() in written
    assert "Corrected by a reader, and not approved" in written
