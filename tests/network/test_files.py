import gzip
import json
import os
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013

import bayesfold as bf
from bayesfold import network as bn

ROWS = "(a1) 0.4, 0.6; (a0) 0.9, 0.1;"


def bif(body=ROWS, a="table 0.75, 0.25;", head="B | A"):
    return f"""network n {{ property author "x; y}}"; }}
variable A {{ type discrete [ 2 ] {{ a0, a1 }}; property position = (1, 2); }}
variable B {{ type discrete [ 2 ] {{ b0, b1 }}; }} // no {{ brace
probability ( A ) {{ {a} }}
/* a "comment
*/ probability ( {head} ) {{ {body} }}
"""


NET = """net { name = "50% \\" }"; } % a comment
node A { states = ("a0" "a1"); }
discrete node B { label = "x;y"; states = ("b0" "b1"); }
potential (A) { data = (0.75 0.25); }
potential (B | A) { model_data = ( ); data = ((0.9 0.1) % a0
  (0.4 0.6)); }
"""
XMLBIF = """
<?xml version="1.0" encoding="UTF-8"?><BIF VERSION="0.3"><NETWORK><NAME>n</NAME>
<VARIABLE TYPE="nature"><NAME>B</NAME><OUTCOME>b0</OUTCOME><OUTCOME> b1 </OUTCOME></VARIABLE>
<VARIABLE><NAME>A</NAME><OUTCOME>a0</OUTCOME><OUTCOME>a1</OUTCOME></VARIABLE>
<DEFINITION><FOR>B</FOR><GIVEN>A</GIVEN><TABLE>0.9 0.1 <!-- a1 --> 0.4 0.6</TABLE></DEFINITION>
<DEFINITION><FOR>A</FOR><TABLE>0.75 0.25</TABLE></DEFINITION></NETWORK></BIF>"""
XDSL = """<smile><nodes>
<cpt id="A"><state id="a0"/><state id="a1"/><probabilities>0.75 0.25</probabilities></cpt>
<cpt id="C"><state id="c0"/><state id="c1"/><parents>A</parents>
<probabilities>0.1 0.9 0.6 0.4</probabilities></cpt>
<deterministic id="B"><state id="b0"/><state id="b1"/><parents>C A</parents>
<resultingstates>b1 b1 b0 b0</resultingstates></deterministic></nodes></smile>"""
GOOD = [
    ("n.bif", bif()),
    ("n.bif", bif("table 0.9, 0.4, 0.1, 0.6;")),
    ("n.bif", bif("default 9e-1, 0.1; (a1) 0.4, 0.6;")),
    ("n.bif", bif('("a1") .4 .6; ( a0 ) .9 .1', head='"B" "A"').replace("variable", "VARIABLE")),
    ("n.net", NET),
    ("n.net", "class c {\n inputs = ();\n" + NET.partition("\n")[2] + "} % class c"),
    ("n.xml", XMLBIF),
    ("n.xdsl", XDSL),
]


@pytest.fixture
def read(tmp_path):
    def from_text(name, text, **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return bn.read_network(tmp_path / name, **options)

    return from_text


@pytest.mark.parametrize(("name", "text"), GOOD)
def test_every_spelling_however_it_was_saved(read, name, text):
    for net in (
        read(name, text),
        read(name.upper(), "\ufeff" + text.replace("\n", "\r\n")),
        read(name, text.replace("\n", "\r")),
        read(name + ".GZ", gzip.compress(text.encode())),
    ):
        assert bn.query(net["B"])("b1") == approx(9 / 40)
    assert bn.query(read(name, text.replace("b1", "日本é"))["B"])("日本é") == approx(9 / 40)


def test_an_odd_byte_in_a_comment_is_harmless(read):
    assert list(read("n.bif", b"// Jos\xe9\n" + bif().encode())) == ["A", "B"]


def test_rounded_rows_are_renormalised_and_spaced_states_kept(read):
    text = "variable A { type discrete [3] { very low, (0-5], high }; }"
    text += "probability (A) { table .33 .33 .33; }"
    assert bn.query(read("n.bif", text)["A"]).isclose(bf.uniform(["very low", "(0-5]", "high"]))


BOMB = '<!DOCTYPE BIF [<!ENTITY a "aaaa">]><BIF>&a;</BIF>'
WIDE = "".join(f"variable p{i} {{ type discrete [2] {{ a, b }}; }}" for i in range(41))
WIDE += "".join(f"probability (p{i}) {{ table 1 0; }}" for i in range(40))


@pytest.mark.parametrize(
    ("name", "text", "says"),
    [
        ("n.bif", bif("(a1) 0.4, 0.6;"), r"'B' is missing the row \(a0\)"),
        ("n.bif", bif(""), "'B' is missing"),
        ("n.bif", bif(ROWS + "(a1) 0.5, 0.5;"), r"\(a1\) twice"),
        ("n.bif", bif("(a1) 0.4; (a0) 0.6, 0.9, 0.1;"), "1 numbers, not 2"),
        ("n.bif", bif("(A1) 0.4, 0.6;"), "nearest are 'a1'"),
        ("n.bif", bif("table 0.9, 0.4, 0.1;"), "'B' has 3 numbers, not 4"),
        ("n.bif", bif("table 0.9, 0.1, 0.4, 0.6;"), r"\(a0\) of 'B' sums to 1\.3"),
        ("n.bif", bif(a="table 1.25, -0.25;"), "-0.25"),
        ("n.bif", bif(a="table nan, 1;"), "nan"),
        ("n.bif", bif(a="table 1, 1e-99999999999999999999;"), "exponent"),
        ("n.bif", bif(a="table half, 0.5;"), "half"),
        ("n.bif", bif(head="B | Z"), "undeclared 'Z'"),
        ("n.bif", bif("default .5 .5;", head="B | B"), "cycle"),
        ("n.bif", bif("default .5 .5;", head="B | A, A"), "same parent twice"),
        ("n.bif", bif("table .5 .5;", head="A"), "two tables"),
        ("n.bif", bif()[:-3], "line 6"),
        ("n.bif", bif().replace("discrete [ 2 ] { b0, b1 }", "continuous"), "line 3: 'B'"),
        ("n.bif", bif().replace("b1", "b0"), "all differ"),
        ("n.bif", bif().replace("b1", "é").encode("latin-1"), "UTF-8"),
        ("n.bif", "", "no variables"),
        ("n.bif", 'probability "" {}', "line 1: expected probability"),
        (
            "n.bif",
            WIDE + f"probability (p40 | {' '.join(f'p{i}' for i in range(40))}) {{ default 1 0; }}",
            "limit=",
        ),
        ("n.bif.gz", bif(), "gzip"),
        ("n.bif.gz", gzip.compress(bif().encode())[:-9], "gzip"),
        ("n.net", NET.replace("discrete node", "continuous node"), "line 3: only discrete"),
        ("n.net", NET.replace("( );", "(Distribution(1, 0));"), "formulas"),
        ("n.net", NET.replace("potential (A) { data = (0.75 0.25); }", ""), "'A' has no table"),
        ("n.xml", XMLBIF.replace("nature", "decision"), "'B' is a decision"),
        ("n.xml", XMLBIF[:-3], "not plain XML"),
        ("n.xml", BOMB, "not plain XML"),
        ("n.xdsl", XDSL.replace("deterministic", "noisymax"), "noisymax"),
        ("n.xdsl", XDSL.replace("</nodes>", '</nodes><genie app="aGrUM 3"/>'), "XMLBIF"),
        ("n.txt", bif(), "must end in"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_broken_file_says_where(read, name, text, says):
    with pytest.raises(bf.FormatError, match=says):
        read(name, text)


def test_the_limit_counts_unzipped_bytes(read):
    with pytest.raises(bf.TooLarge, match="limit="):
        read("n.bif.gz", gzip.compress(b" " * 10**6), limit=1000)


@given(
    case=st.sampled_from(GOOD),
    at=st.floats(0, 1),
    cut=st.integers(0, 9),
    put=st.text('{}()";|,% \n/*a0', max_size=3),
)
def test_a_damaged_file_loads_or_gives_a_format_error(read, case, at, cut, put):
    name, text = case
    i = int(at * len(text))
    try:
        net = read(name, text[:i] + put + text[i + cut :])
    except bf.FormatError:
        return
    assert all(sum(p for _, p in d.items()) == approx(1) for d in bn.posteriors(net).values())


labels = st.one_of(
    st.sampled_from(["(0, 5]", "très bas", 'a<b & "c"', "table", "//", ""]), st.text(max_size=4)
)


@given(
    names=st.lists(labels, min_size=3, max_size=3, unique=True),
    suffix=st.sampled_from([".bif", ".xml", ".bif.gz"]),
)
def test_a_written_network_reads_back_or_is_refused_untouched(tmp_path, names, suffix):
    a = bn.rv(bf.weighted(dict(zip(names, [1, 2, Decimal("1e-400")]))), name=names[0])
    b = bn.rv(bf.uniform(names[:2]), name=names[1])
    c = bn.rv(
        lambda y, x: bf.weighted({"p": 1 + names.index(x), "q": 5 * names.index(y)}),
        b,
        a,
        name=names[2],
    )
    path = tmp_path / f"n{suffix}"
    path.write_text("old")
    try:
        bn.write_network(bn.network(c), path)
    except bf.FormatError:
        assert path.read_text() == "old"
        return
    before, after = bn.query(bn.cross(a, b, c)), bn.query(bn.cross(*bn.read_network(path).values()))
    assert [after.log_prob(x) for x in before.support] == approx(
        list(map(before.log_prob, before.support))
    )


def test_a_failed_write_leaves_the_old_file_whole(tmp_path, monkeypatch):
    def full(_):
        raise OSError("no space left")

    (path := tmp_path / "n.bif").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="no space"):
        bn.write_network(bn.network(bn.rv(bf.bernoulli(0.5))), path)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


def test_files_from_other_tools(data, tmp_path):
    with pytest.raises(bf.FormatError, match="n6"):
        bn.read_network(data / "formats/agrum_short_table.bif")
    for name, expected in json.loads((data / "formats/marginals.json").read_text()).items():
        net = bn.read_network(data / "formats" / name)
        bn.write_network(net, tmp_path / "copy.bif")
        for same in (net, bn.read_network(tmp_path / "copy.bif")):
            result = bn.posteriors(same)
            assert set(result) == set(expected), name
            for variable, prior in expected.items():
                assert {x: result[variable](x) for x in prior} == approx(prior, abs=1e-5), name
