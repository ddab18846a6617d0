import pytest

from napari_pbnn.errors import PbnnError
from napari_pbnn.io.sample_case import NAME, SHA256, download_sample, sample_folder

FILES = {role: role.encode() * 100 for role in SHA256}


def test_the_checksums_are_those_of_the_real_case(serve_sample, real_data):
    source = real_data / "test" / NAME
    files = {role: (source / f"{NAME}_{role}.nii.gz").read_bytes() for role in SHA256}
    serve_sample(files, own_checksums=False)
    assert {f.name for f in download_sample().iterdir()} == {f.name for f in source.iterdir()}


def test_it_is_downloaded_only_when_asked_and_only_once(serve_sample):
    server = serve_sample(FILES)
    assert sample_folder() is None
    assert server.requests == []
    folder = download_sample()
    assert download_sample() == sample_folder() == folder
    assert len(server.requests) == 5


def test_a_damaged_file_is_not_used_and_is_fetched_again(serve_sample):
    server = serve_sample(FILES)
    damaged = download_sample() / f"{NAME}_t2.nii.gz"
    damaged.write_bytes(b"damaged")
    assert sample_folder() is None
    download_sample()
    assert damaged.read_bytes() == FILES["t2"]
    assert len(server.requests) == 6


@pytest.mark.parametrize(("content", "cause"), [(b"other", "checksum"), (None, "404")])
def test_a_failure_is_named_and_the_next_try_works(serve_sample, tmp_path, content, cause):
    server = serve_sample(FILES)
    server.files["t2"] = content
    with pytest.raises(PbnnError, match=cause):
        download_sample()
    assert sample_folder() is None
    assert len(list((tmp_path / "cache" / NAME).iterdir())) == 2
    server.files["t2"] = FILES["t2"]
    assert download_sample() == sample_folder()


def test_a_cache_that_cannot_be_made_is_named(serve_sample, tmp_path):
    serve_sample(FILES)
    (tmp_path / "cache").write_text("a file is in the way")
    with pytest.raises(PbnnError, match="cache"):
        download_sample()
