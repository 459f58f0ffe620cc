import json
from xml.etree import ElementTree

import networkx as nx
import pydot
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dagbai
from dagbai.identification.registry import build_formula

DOT = """// a comment
digraph "a study" {
  node [shape=box];
  subgraph cluster_hidden { node [latent=true]; u; }
  "new drug" [exposure=true]; y [Outcome=YES, cost=2.5];
  labs [columns="ldl, hdl", type=continuous];
  {u labs} -> {"new drug" y};
  y:n -> "new drug":s [dir=back];
  labs -> "âge: 1" [dir=both];
}
"""


@pytest.mark.parametrize("as_object", [False, True])
def test_dot_structure(write, as_object):
    graph = dagbai.read_graph(
        pydot.graph_from_dot_data(DOT)[0]
        if as_object
        else write("g.dot", "\ufeff" + DOT.replace("\n", "\r"))
    )
    latent_node = "labs <-> âge: 1"
    assert set(graph.edges) == {
        *((cause, effect) for cause in ("u", "labs") for effect in ("new drug", "y")),
        ("new drug", "y"),
        (latent_node, "labs"),
        (latent_node, "âge: 1"),
    }
    assert {v for v, latent in graph.nodes(data="latent") if latent} == {"u", latent_node}
    assert graph.nodes["y"] == {"outcome": True, "cost": 2.5, "shape": "box"}
    assert graph.nodes["labs"]["columns"] == ["ldl", "hdl"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("digraph { a -> b -> c -> a }", "cycle: a -> b -> c -> a"),
        ("digraph { a -> a }", "cycle: a -> a"),
        ("graph { a -- b }", "'a' and 'b' has no direction"),
        ("digraph { a -> b [dir=none] }", "'a' and 'b' has no direction"),
        ("digraph {\n a -> b\n b -> ;\n}", "line 3"),
        ("digraph {\n 2nd -> b }", "'2n'.* line 2"),
        ("digraph { a -> b }\ndigraph { c -> d }", "closes on line 1, but more"),
        ("digraph { a -> b }\n c -> d }", "closes on line 1"),
        ("digraph { a [latent=maybe] }", "latent=maybe"),
        ("digraph { a [type=ordinal] }", "type=ordinal"),
        ("dag {\n a -> b\n b -- c }", "'b' and 'c' has no direction"),
        ("dag {\n a -> b\n b -> }", "line 3 has '}' in place of a name"),
        ("dag {\n a-b -> c }", "line 2 has '-'"),
        ("dag { a -> b", "the end of the file"),
        ("dag { a -> b }\n c -> d", "line 2 has 'c'"),
        ("dag " + "{" * 5000, "fewer braces"),
        ("dag { s [selected] }", "corrects for selection"),
        ("pag { a -> b }", "holds a pag"),
        ("a -> b\nb ->", "Line 2"),
        ("a,b\nb,c,d", "Line 2"),
        ('a,b\nb,"c\nc,d', "Line 2 .* unclosed quote"),
        ("from,to", "no edges"),
        ("network n {}\nvariable a {}\nprobability ( a | b ) {}", "Line 3 .* 'b'"),
        ("network n {}\nvariable a {}", "no probability block for 'a'"),
        ("", "no graph"),
        ("digraph { a\0 -> b }", "NUL"),
    ],
)
def test_invalid_graph_is_rejected(write, capfd, text, message):
    for _ in range(2):  # Graphviz keeps state between reads
        with pytest.raises(dagbai.GraphError, match=message):
            dagbai.read_graph(write("g.dot", text))
    assert set(dagbai.read_graph(write("g.dot", "digraph { x -> y }"))) == {"x", "y"}
    assert capfd.readouterr().err == ""


def test_read_graph_does_not_mutate_networkx_input():
    original = nx.MultiDiGraph([(1, 2), (1, 2)])
    original.nodes[1]["latent"] = "false"
    graph = dagbai.read_graph(original)
    assert (list(graph.edges), graph.nodes["1"]) == ([("1", "2")], {})
    assert original.nodes[1] == {"latent": "false"}


DAGITTY = """dag {
bb="0,0,1,1"
"new drug" [e,pos="0.1,0.2"]
y [outcome] ; u [unobserved]
"new drug" <- {u age} -> y <- "new drug" [pos="1,2"]
m -> {n -> y}
age <-> "q\\"z"
}"""


def test_dagitty_structure(write):
    graph = dagbai.read_graph(write("model.txt", DAGITTY))
    assert set(graph.edges) == {
        *((cause, effect) for cause in ("u", "age") for effect in ("new drug", "y")),
        *[("new drug", "y"), ("m", "n"), ("m", "y"), ("n", "y")],
        *(('age <-> q"z', end) for end in ("age", 'q"z')),
    }
    assert graph.nodes["new drug"] == {"exposure": True, "pos": "0.1,0.2"}
    assert graph.nodes["u"] == {"latent": True}


@pytest.mark.parametrize(
    "text",
    [
        "old age -> x\n# a comment\n\ny <- x",
        "old age --> x -> y",
        "old age,x\nx,y",
        '"old age" x\nx y',
        "old age\tx\t\nx\ty\t",
        "My graph;;\r\n;;\r\n;To ;FROM\r\n1;x;old age\r\n2;y;x",
        'dag {\n"old age" -> x -> y }',
        'network n {\n}\nvariable "old age" {\n}\nvariable x {}\nvariable y { property a (b) {;}\n'
        'probability ( "old age" ) {}\nprobability ( x | "old age" ) {}\nprobability ( y x ) {}',
    ],
)
def test_read_graph_detects_text_format(write, text):
    assert set(dagbai.read_graph(write("g", text)).edges) == {("old age", "x"), ("x", "y")}


def test_pgmpy_graphs_and_files(tmp_path):
    from pgmpy.base import ADMG, DAG, PDAG
    from pgmpy.models import DiscreteBayesianNetwork

    dag = DAG(["ux", "uy", "xy"], latents={"u"}, exposures={"x"}, outcomes={"y"})
    expected_attributes = {"u": {"latent": True}, "x": {"exposure": True}, "y": {"outcome": True}}
    assert dict(dagbai.read_graph(dag).nodes) == expected_attributes
    mixed = dagbai.read_graph(ADMG([("x", "y")], [("x", "y")]))
    assert set(mixed.edges) == {("x", "y"), ("x <-> y", "x"), ("x <-> y", "y")}
    with pytest.raises(dagbai.GraphError, match="no direction"):
        dagbai.read_graph(PDAG([("a", "b")], [("b", "c")]))
    model = DiscreteBayesianNetwork.get_random(n_nodes=7, n_states=2, seed=0)
    model.save(str(tmp_path / "model.bif"))
    for source in (model, tmp_path / "model.bif"):
        assert set(dagbai.read_graph(source).edges) == set(model.edges)


NAMES = st.text('ab "\\<>&{}[];,=-%é\n#/', min_size=1, max_size=5) | st.sampled_from(
    ["node", "dag"]
)


@pytest.mark.parametrize("suffix", [".dot", ".dagitty"])
@given(names=st.lists(NAMES, min_size=4, max_size=4, unique=True))
def test_write_graph_round_trips_or_raises(tmp_path_factory, suffix, names):
    a, b, c, isolated = names
    graph = nx.DiGraph([(a, b, {"note": c}), (b, c)], bb="0,0,1,1", distinct_names="true")
    latent_node = " <-> ".join(sorted([a, c]))
    graph.add_node(latent_node, latent=True)
    graph.add_edges_from([(latent_node, a), (latent_node, c)])
    graph.add_node(
        isolated, cost=0.1 + 0.2, columns=["p q", "r"], type="categorical", exposure=True
    )
    path = tmp_path_factory.getbasetemp() / f"g{suffix}"
    try:
        dagbai.write_graph(graph, path)
    except dagbai.GraphError:
        assert any(set(name) & set("\\\n") or name == "node" for name in names)
    else:
        assert nx.utils.graphs_equal(dagbai.read_graph(path), graph)


def test_drawing_escapes_names_and_highlights_arm():
    names = ["<script>alert(1)</script>", r"a\N &amp; b", '"q"']
    graph = nx.DiGraph([("X", "Y"), *((name, "Y") for name in names)])
    drawing = dagbai.draw(
        graph, dagbai.Arm(formula=build_formula(covariates={'"q"'})), treatment="X", outcome="Y"
    )
    svg = ElementTree.fromstring(drawing._repr_svg_())
    nodes = [g for g in svg.findall(".//{*}g") if g.get("class") == "node"]
    fills = {g.find("{*}text").text: g.find("{*}path").get("fill") for g in nodes}
    assert fills.keys() == {"X", "Y", *names}
    assert len(set(fills.values())) == 4
    assert fills[names[0]] == fills[names[1]]


def test_shared_graph_cases_match_expected(shared):
    for case in sorted((shared / "cases").glob("*/")):
        expected, (path,) = json.loads((case / "expected.json").read_text()), case.glob("graph.*")
        if expected.get("refuses") and not (case / "data.csv").exists():
            with pytest.raises(dagbai.GraphError) as error:
                dagbai.read_graph(path)
            assert all(word in str(error.value) for word in expected["message_names"])
            continue
        graph = dagbai.read_graph(path)
        answers = {
            "nodes": graph.nodes,
            "edges": map(list, graph.edges),
            "minimal_adjustment_sets": map(sorted, dagbai.adjustment_sets(graph)),
            "minimal_frontdoor_sets": map(sorted, dagbai.frontdoor_sets(graph)),
        }
        for key in answers.keys() & expected.keys():
            assert sorted(answers[key]) == expected[key], (case.name, key)


@pytest.mark.parametrize(
    ("text", "message"),
    [('digraph { "" -> a }', "empty name"), ("age,x\nAGE,y", "both 'age' and 'AGE'")],
)
def test_empty_or_ambiguous_names_are_rejected(write, text, message):
    with pytest.raises(dagbai.GraphError, match=message):
        dagbai.read_graph(write("graph.txt", text))


def test_edge_list_accepts_comments_and_rejects_child_lists(write):
    text = 'z -> item #3  # age matters\nz -> "a, b # c" // so does this\n'
    assert set(dagbai.read_graph(write("g.txt", text))["z"]) == {"item #3", "a, b # c"}
    with pytest.raises(dagbai.GraphError, match=r"Line 1 .* comma in 'x, y'"):
        dagbai.read_graph(write("g.txt", "z -> x, y"))


@pytest.mark.parametrize("kind", [nx.DiGraph, nx.MultiDiGraph])
def test_dir_attribute_is_equivalent_in_networkx_and_dot(write, kind):
    graph = dagbai.read_graph(kind([("a", "b", {"dir": "both"}), ("b", "c", {"dir": "back"})]))
    path = write("g.dot", "digraph { a -> b [dir=both]; b -> c [dir=back] }")
    assert set(dagbai.read_graph(graph).edges) == set(dagbai.read_graph(path).edges)


def test_drawing_save_rejects_non_svg_suffix(tmp_path):
    drawing = dagbai.draw(nx.DiGraph(["xy"]), treatment="x", outcome="y")
    with pytest.raises(dagbai.SettingError, match=r"end in \.svg"):
        drawing.save(tmp_path / "g.png")


@pytest.mark.parametrize("other", ["BP", "bp.", "\uff42p"])
def test_edge_list_with_two_spellings_is_rejected(write, other):
    with pytest.raises(dagbai.GraphError, match="Spell a node in one way"):
        dagbai.read_graph(write("g.csv", f"gene,{other}\ndrug,bp"))


def format_gml(body):
    return f'graph [directed 1 node [id "a"] node [id "b"] {body}]'


@pytest.fixture(params=["dot", "dagitty", "gml", "networkx", "pydot"])
def build_graph(request, write):
    """Return a function that builds one graph in each input format that has attributes."""

    def build_graph(edges, nodes=None, **graph_attributes):
        graph = nx.DiGraph(edges, **graph_attributes)
        graph.add_nodes_from((nodes or {}).items())
        if request.param == "networkx":
            return graph
        if request.param == "gml":
            return write("graph", "\n".join(nx.generate_gml(graph)))

        def format_attributes(attributes):
            return ",".join(f'{key}="{value}"' for key, value in attributes.items())

        lines = [f'{key}="{value}"' for key, value in graph_attributes.items()]
        lines += [
            f'"{v}" [{format_attributes(attributes)}]'
            for v, attributes in graph.nodes.items()
            if attributes
        ]
        for (tail, head), attributes in graph.edges.items():
            suffix = f" [{format_attributes(attributes)}]" if attributes else ""
            lines.append(f'"{tail}" -> "{head}"{suffix}')
        keyword = "dag" if request.param == "dagitty" else "digraph"
        text = "\n".join([keyword + " {", *lines, "}"])
        if request.param == "pydot":
            return pydot.graph_from_dot_data(text)[0]
        return write("graph", text)

    return build_graph


def assert_round_trip(graph, directory):
    assert nx.utils.graphs_equal(dagbai.read_graph(graph), graph)
    for name in ("copy.dot", "copy.dagitty"):
        dagbai.write_graph(graph, directory / name)
        assert nx.utils.graphs_equal(dagbai.read_graph(directory / name), graph)


@pytest.mark.parametrize(
    ("attributes", "is_latent"),
    [
        ({"observed": "no"}, True),
        ({"Observed": "FALSE"}, True),
        ({"observed": 0, "latent": "true"}, True),
        ({"observed": "Yes"}, False),
        ({"observed": ""}, False),
    ],
)
def test_observed_attribute_sets_latent(build_graph, tmp_path, attributes, is_latent):
    source = build_graph(["ux", "uy", "xy"], {"u": attributes})
    sets = list(dagbai.adjustment_sets(source, treatment="x", outcome="y"))
    assert sets == ([] if is_latent else [{"u"}])
    assert_round_trip(dagbai.read_graph(source), tmp_path)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"observed": "yes", "latent": "true"}, "contradict"),
        ({"latent": "false", "observed": "no"}, "contradict"),
        ({"observed": "partly"}, "observed=partly"),
        ({"style": "filled,invis"}, "'u' has style=invis but has a visible edge"),
    ],
)
def test_ambiguous_node_attributes_are_rejected(build_graph, attributes, message):
    with pytest.raises(dagbai.GraphError, match=message):
        dagbai.read_graph(build_graph(["ux"], {"u": attributes}))


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"style": "invis"}, set()),
        ({"style": "dashed, invis", "dir": "none"}, set()),
        ({"style": "dashed", "color": "#000000", "arrowhead": "vee"}, {("a", "b")}),
        ({"arrowtail": "normal"}, {("a", "b")}),
        ({"dir": "both", "arrowtail": "none"}, {("a", "b")}),
        ({"dir": "both", "arrowhead": "none"}, {("b", "a")}),
        ({"dir": "back", "arrowhead": "none", "arrowtail": "vee"}, {("b", "a")}),
        ({"dir": "both", "arrowtail": "vee"}, {("a <-> b", "a"), ("a <-> b", "b")}),
    ],
)
def test_edge_is_read_as_graphviz_draws_it(build_graph, tmp_path, attributes, expected):
    graph = dagbai.read_graph(build_graph([("a", "b", attributes)]))
    assert set(graph.edges) == expected
    assert {"a", "b"} <= set(graph)
    assert_round_trip(graph, tmp_path)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"arrowhead": "none"}, "no direction"),
        ({"arrowhead": "none", "arrowtail": "normal"}, "no direction"),
        ({"dir": "back", "arrowtail": "none"}, "no direction"),
        ({"dir": "both", "arrowhead": "none", "arrowtail": "none"}, "no direction"),
        ({"dir": "both", "arrowtail": "odot"}, "arrowtail=odot"),
        ({"dir": "sideways"}, "dir=sideways"),
        ({"color": "transparent"}, "invis"),
        ({"penwidth": 0}, "invis"),
    ],
)
def test_ambiguous_edge_attributes_are_rejected(build_graph, attributes, message):
    with pytest.raises(dagbai.GraphError, match=message):
        dagbai.read_graph(build_graph([("a", "b", attributes)]))


def test_invisible_layout_node_is_omitted(build_graph):
    invisible = {"style": "invis"}
    source = build_graph([("a", "b"), ("spacer", "a", invisible)], {"spacer": invisible})
    assert set(dagbai.read_graph(source)) == {"a", "b"}
    with pytest.raises(dagbai.GraphError, match="invis"):
        dagbai.read_graph(build_graph(["ab"], {"x": {"exposure": "true", **invisible}}))


def test_invisible_defaults_apply_within_their_scope(write):
    text = """digraph {
      subgraph cluster_a { style=invis; a -> b }
      { edge [style=invis]; b -> a; b -> c [style=solid] }
      c -> d; c -> d [style=invis]
      edge [style=invis]; d -> a
    }"""
    assert set(dagbai.read_graph(write("g", text)).edges) == {("a", "b"), ("b", "c"), ("c", "d")}


@pytest.mark.parametrize(
    "defaults",
    [{"edge": {"style": "invis"}}, {"edge": {"arrowhead": "none"}}, {"node": {"observed": "no"}}],
)
def test_networkx_defaults_without_a_scope_are_rejected(defaults):
    with pytest.raises(dagbai.GraphError, match=r"which .* they apply to"):
        dagbai.read_graph(nx.DiGraph(["ab"], **defaults))


@pytest.mark.parametrize(
    "variant",
    ["Café intake", "café intake ", "café\xa0intake", "cafe\u0301 intake", "café intake."],
)
def test_two_spellings_of_a_name_are_rejected(build_graph, variant):
    source = build_graph([("café intake", "x"), (variant, "y"), ("x", "y")])
    with pytest.raises(dagbai.GraphError, match=r"both '.af.*' and '.af.*'\. Spell"):
        dagbai.adjustment_sets(source, treatment="x", outcome="y")


def test_similar_names_can_be_declared_distinct(build_graph, tmp_path):
    edges = [("t", "y", {"dir": "both"}), ("T", "y", {"dir": "both"})]
    columns = {"t": {"columns": "time"}, "T": {"columns": "dose"}}
    for options in ({"nodes": columns}, {"distinct_names": "true"}):
        graph = dagbai.read_graph(build_graph(edges, **options))
        assert {"t", "T"} <= set(graph)
        assert_round_trip(graph, tmp_path)
    for nodes in ({"t": columns["t"]}, {"t": columns["t"], "T": columns["t"]}):
        with pytest.raises(dagbai.GraphError, match="Spell a node in one way"):
            dagbai.read_graph(build_graph(edges, nodes))


@pytest.mark.parametrize(
    "text",
    [
        'graph[directed 1node[ id "a" label "a"]node[id "b" label "b"]edge[source "a" target "b"]]',
        format_gml('edge [source "a" target "b"]'),
        format_gml('\n# a 5" margin\nedge [source "a" target "b"\n]'),
        format_gml('edge [source "b" target "a" graphics [sourceArrow "standard"]]'),
        format_gml('edge [source "b" target "a" graphics [arrow "first"]]'),
        '# export\r\nCreator "editor"\r\nVersion 1\r\ngraph\r\n[\r\ndirected 1\r\n'
        'node [id 0 label "a"] node [id 1 label "b"] edge [source 0 target 1]]',
        'graph [bb="0,0,1,1"]\na [exposure]\na -> b',  # dagitty text
    ],
)
def test_gml_is_recognized_by_content(write, text):
    assert list(dagbai.read_graph(write("graph.txt", text)).edges) == [("a", "b")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("graph [node [id 0] node [id 1] edge [source 0 target 1]]", "Add 'directed 1'"),
        ("graph [directed 1\nnode [id 0]", "not valid GML: expected ']'.* line"),
        (format_gml('edge [source "a" target "c"]'), "undefined target 'c'"),
        (format_gml('node [id 3 label "a"]'), "several nodes named 'a'"),
        (format_gml('node [id 3 label "c" label "d"]'), "at most one label"),
        (format_gml("node 3"), "malformed"),
    ],
)
def test_invalid_gml_is_rejected(write, text, message):
    with pytest.raises(dagbai.GraphError, match=message):
        dagbai.read_graph(write("graph.gml", text))
