import re
from functools import partial
from pathlib import Path

import napari_pbnn

PAGE = (Path(__file__).parents[1] / "docs" / "api.md").read_text(encoding="utf-8")


def test_the_documented_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(napari_pbnn, "phantom", partial(napari_pbnn.phantom, small=True))
    names = {}
    for code in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL):
        exec(code, names)
    assert names["more"].push_forward.drawn.max() == 30
    assert names["more"].at(0.3).volume_ml > names["more"].volume_ml > 0


def test_every_public_name_exists_and_is_documented():
    for module in (napari_pbnn, napari_pbnn.bayes):
        for name in module.__all__:
            assert getattr(module, name).__doc__
            assert name in PAGE
