import pytest

from napari_pbnn.errors import PbnnError
from napari_pbnn.evaluation.groups import NOT_GIVEN, split_by_column, split_by_size

CLEAN = "id,site\na,Zürich\nb,Genève\nc,Zürich\n"


@pytest.fixture
def split(tmp_path):
    def run(content, column="site", cases="abc"):
        file = tmp_path / "table.csv"
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return split_by_column(file, column, list(cases)).groups

    return run


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("a,Zürich", "a,Zürich\0"),
        CLEAN.replace(",", "\t").replace("\n", "\r"),
        "sep=;\r\n" + CLEAN.replace(",", ";").replace("\n", "\r\n"),
        "Our cohort, 2024\nSite\n\n" + CLEAN + ",\nTotal,3\n",
        'n, " SITE ", case\n1, Zürich, A\n2, "Genève", b \n3, zürich, c\n3, zürich, c\n4, Bern, z',
    ],
)
def test_a_table_reads_alike_however_it_was_saved(split, content):
    assert split(content) == {"Genève": ["b"], "Zürich": ["a", "c"]}


@pytest.mark.parametrize("site", ["Beë Vösî-Luçmôgé", "挥吼沸画", "Lasa ✅", "✅ œ"])
def test_utf_8_is_never_taken_for_another_encoding(split, site):
    table = f"id,site\na,{site}\nb,Genève\nc,São Paulo\n"
    assert split(table) == {site: ["a"], "Genève": ["b"], "São Paulo": ["c"]}


def test_cases_without_a_value_are_a_group(split):
    assert split("id,site\na,x\nb,N/A\nc", cases="abcd") == {"x": ["a"], NOT_GIVEN: list("bcd")}


def test_names_that_lost_their_zeros_are_found(split):
    assert split("id,site\n7,x\n10,y", cases=("007", "010")) == {"x": ["007"], "y": ["010"]}


@pytest.mark.parametrize("mark", ".,")
def test_many_numbers_are_cut_into_thirds(split, mark):
    ages = [text.replace(".", mark) for text in ("100", "9.5", "30", "41.25", "8", "55")]
    rows = "".join(f"{case};{age}\n" for case, age in zip("abcdef", ages, strict=True))
    assert list(split("id;age\n" + rows, "age", "abcdef").items()) == [
        (f"8 to 9{mark}5", ["e", "b"]),
        (f"30 to 41{mark}25", ["c", "d"]),
        ("55 to 100", ["f", "a"]),
    ]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("id,age\na,1", "Its columns are: id, age"),
        ("", "no column 'site'"),
        ("id,site\nx,1", "names the cohort's cases"),
        ("id,site\na,x\na,y", "line 3"),
        ("id,site,site\na,x,y", "2 columns named"),
        ("id;site\na;1,200\nb;900", "1,200 could have a decimal mark or a thousands mark"),
        ("id,twin,site\na,b,x\nb,a,y", "Two columns"),
        (b"PK\x03\x04\x14\x00", "Save it as CSV"),
    ],
)
def test_what_is_unclear_is_refused(split, content, words):
    with pytest.raises(PbnnError, match=words):
        split(content)


def test_one_odd_cell_does_not_turn_numbers_into_names(split):
    rows = "id,age\na,1\nb,2\nc,3\nd,4\ne,\uff15\uff0e\uff15\nf,6\ng,"
    groups = split(rows + "#DIV/0!", "age", "abcdefg")
    assert list(groups.values()) == [["a", "b"], ["c", "d"], ["e", "f"], ["g"]]
    with pytest.raises(PbnnError, match="'about 7' is not one"):
        split(rows + "about 7", "age", "abcdefg")


def test_size_bands_include_their_lower_end():
    groups = split_by_size({"a": 0, "b": 10, "c": 99.9, "d": 100}).groups
    assert list(groups.values()) == [["a"], ["b"], ["c"], ["d"]]
