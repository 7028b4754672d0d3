"""Reading lists of shapes."""

import numpy as np
import pytest

import acl
from acl.benchmark import Shape, read_shapes

PLAIN = "name,m,n,k\ncafé,16,11008,4096\n"
EXPECTED = [Shape(name="café", m=16, n=11008, k=4096)]


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(data):
        (tmp_path / "s.csv").write_bytes(data.encode() if isinstance(data, str) else data)
        return read_shapes("s.csv")

    return read


def test_the_built_in_list():
    shapes = read_shapes()
    assert len(shapes) == 28
    assert Shape(name="bert-scores", group="model", m=512, n=512, k=64, batch=12) in shapes


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_encodings(read, encoding):
    assert read(PLAIN.encode(encoding)) == EXPECTED


@pytest.mark.parametrize(
    "text",
    [
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace(",", "\t"),
        f'# the 12" model,"big\n{PLAIN}',
        f"# k,n,m\n{PLAIN}#old,1,2,3\n#1 is the best\n",
        "sep=;\nname;m;n;k\ncafé;16,00;11.008;4.096,0",
        'name,m,n,k\ncafé,16.0,"11,008",4.096E+03',
        "name,m,n,k\ncafé,16,11\u202f008,4'096",
        " K , N (columns),Notes, M ,NAME,\n4096, 11008, slow, 16, café,",
        "Layers, May\n\nname,m,n,k\n,,,\n# note\ncafé,16,11008,4096\n\nname,m,n,k\nTotal,16,11008,4096",
    ],
)
def test_ways_of_saving_one_list(read, text):
    assert read(text) == EXPECTED


def test_a_numbered_name_is_not_a_comment_but_a_size_is(read):
    assert [each.name for each in read("name,m,n,k\n#1,1,2,3\n#2 up,4,5,6\n")] == ["#1", "#2 up"]
    assert read("m,n,k\n#64,2,3\n1,2,3\n") == [Shape(m=1, n=2, k=3)]


def test_what_numpy_saves(read):
    np.savetxt("n.csv", [[64, 11008, 1, 0, 1]], delimiter=",", header="m,n,k,trans_a,trans_b")
    assert read_shapes("n.csv") == [Shape(m=64, n=11008, k=1, trans_b=True)]


def test_both_transposes_in_one_column(read):
    shapes = read("m,n,k,transposes\n1,2,3,NN\n1,2,3,nt\n1,2,3,TN\n1,2,3,TT\n1,2,3,")
    assert [(each.trans_a, each.trans_b) for each in shapes] == [(0, 0), (0, 1), (1, 0), (1, 1), (0, 0)]


def test_optional_columns(read):
    assert read("m,n,k,Batch Size,dtype,Trans-A,trans_b,group\n1,2,3,4,BF16,T,no,Big\n1,2,3") == [
        Shape(m=1, n=2, k=3, batch=4, dtype=acl.DataType.BFLOAT16, trans_a=True, group="big"),
        Shape(m=1, n=2, k=3),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "s.csv: found no header row with the columns m, n, k"),
        ("m,n\n1,2", "s.csv: found no header row"),
        ("PK\x03\x04", "s.csv: this is a workbook"),
        ("m,n,k\n", "s.csv: there are no shapes"),
        ("m,n,k,M\n", "s.csv:1: the header has two columns for m"),
        ("m,n,k\n\n1,2", "s.csv:3: k is missing"),
        ("m,n,k\n1,2,4,096", "s.csv:2: 4 cells, but the header has 3"),
        ("m,n,k\n1,2,0", "s.csv:2: k is 0, but must be from 1 to 2,146,435,072"),
        ("m,n,k\n2147483647,2,3", "s.csv:2: m is 2147483647, but must be from 1 to 2,146,435,072"),
        ("m,n,k,type,align\n1,2,3,f32,2", "s.csv:2: align is 2, but float32 needs at least 4"),
        ("m,n,k\n1,2," + "9" * 5000, "s.csv:2: k is 9999"),
        ("m,n,k\n1,2,2.5", "s.csv:2: k is '2.5', which is not a whole number"),
        ("name,m,n,k\n#1,,2,3", "s.csv:2: m is missing"),
        ("m,n,k\n#N/A,2,3", "s.csv:2: m is '#N/A'"),
        ("m,n,k\n1,2,1.000", "s.csv:2: k is '1.000', which could be 1 or 1000"),
        ("m,n,k\n1,2,1.10E+04", "s.csv:2: k is '1.10E+04', which may have been rounded"),
        ("m,n,k,type\n1,2,3,f64", "s.csv:2: type is 'f64'; expected f32, f16, bf16 or qasymm8"),
        ("m,n,k,trans_a\n1,2,3,maybe", "s.csv:2: trans_a is 'maybe'"),
        ("m,n,k,trans_b,transposes\n1,2,3,no,NT", "s.csv:2: trans_b is no, but transposes is NT"),
        ('name,m,n,k\n"two\n# lines",1,2,3\nx,1,2', "s.csv:4: k is missing"),
        ('m,n,k,name\n1,2,3,"open\n4,5,6,next\n', "s.csv:2: a quote is never closed"),
        ("m,n,k\n" + "1,1,1\n" * 10_001, "s.csv:10002: a list may have at most 10,000 shapes"),
        ("\n" * (5 << 20), "s.csv: a list of shapes may be at most 4 MB"),
    ],
    ids=lambda text: text[:30],
)
def test_errors_give_file_line_and_cause(read, text, message):
    with pytest.raises(acl.InvalidArgumentError) as caught:
        read(text)
    assert str(caught.value).startswith(message)
