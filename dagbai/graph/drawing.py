"""Rendering of a causal graph as SVG, with Graphviz's layout."""

import html
import os
import re
import textwrap
from collections.abc import Set
from dataclasses import dataclass

from dagbai.exceptions import GraphError, SettingError
from dagbai.graph.dag import EMPTY_NODES, Dag
from dagbai.graph.io.edges import is_bidirected_edge_node, iter_arrows
from dagbai.parsing.files import write_file

MAX_DRAWN_NODES, MAX_DRAWN_EDGES = 300, 1500
_FILL_COLORS = {
    "treatment": "#b7e4c7",
    "outcome": "#a9d1f5",
    "covariate": "#ffe08a",
    "mediator": "#f7b8a0",
    "instrument": "#d9c2f0",
    "latent": "#ffffff",
    "not in the formula": "#f1f1f1",
}


@dataclass(frozen=True, repr=False)
class Drawing:
    """An SVG image of a causal graph, which a notebook displays.

    Attributes
    ----------
    svg : str
        The SVG markup.
    """

    svg: str

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the image to a file.

        Parameters
        ----------
        path : str or path-like
            Output file. Must end in ``.svg``.

        Raises
        ------
        SettingError
            If `path` has another suffix.
        """
        if not os.fspath(path).lower().endswith(".svg"):
            raise SettingError(f"path must end in .svg; got {os.fspath(path)!r}.")
        write_file(path, self.svg.encode())

    def _repr_svg_(self) -> str:
        return self.svg


def draw_dag(
    dag: Dag,
    covariates: Set[str] = EMPTY_NODES,
    mediators: Set[str] = EMPTY_NODES,
    instruments: Set[str] = EMPTY_NODES,
) -> Drawing:
    """Render `dag`, with nodes coloured by role and causal paths highlighted."""
    import pygraphviz

    from dagbai.graph.io.dot import capture_stderr

    graph = dag.to_networkx()
    if len(graph) > MAX_DRAWN_NODES or len(graph.edges) > MAX_DRAWN_EDGES:
        raise GraphError(
            f"The graph is too large to draw: it has {len(graph):,} nodes and "
            f"{len(graph.edges):,} edges; the limits are {MAX_DRAWN_NODES} and {MAX_DRAWN_EDGES:,}."
        )
    roles = {
        v: "latent" if dag.attributes[v].get("latent") else "not in the formula" for v in graph
    }
    roles |= dict.fromkeys(covariates, "covariate") | dict.fromkeys(mediators, "mediator")
    roles |= dict.fromkeys(instruments, "instrument")
    roles |= {dag.treatment: "treatment", dag.outcome: "outcome"}

    # Limit the layout iterations: by default, Graphviz can take minutes on a few hundred edges.
    layout_limits = (
        {"nslimit": 1, "mclimit": 0.2, "splines": "line"} if len(graph.edges) > 150 else {}
    )
    dot = pygraphviz.AGraph(
        name="causes", directed=True, strict=False, rankdir="LR", **layout_limits
    )
    dot.graph_attr.update(nodesep=0.12, ranksep=0.55, fontname="Helvetica", fontsize=11)
    dot.graph_attr["label"] = _format_legend(set(roles.values()))
    dot.node_attr.update(
        shape="box", fontname="Helvetica", fontsize=11, height=0.3, color="#555555"
    )
    dot.edge_attr.update(color="#00000055", arrowsize=0.6)
    node_ids = {
        v: f"n{i}" for i, v in enumerate(sorted(graph)) if not is_bidirected_edge_node(graph, v)
    }
    for node, node_id in node_ids.items():
        style = "rounded,filled,dashed" if roles[node] == "latent" else "rounded,filled"
        dot.add_node(
            node_id, label=_format_label(node), fillcolor=_FILL_COLORS[roles[node]], style=style
        )
    causal = dag.proper_causal_nodes | {dag.treatment}
    for left, arrow, right, _ in sorted(iter_arrows(graph), key=lambda edge: edge[:3]):
        edge_style = {"color": "#1b7a43", "penwidth": "1.8"} if {left, right} <= causal else {}
        edge_style = {"dir": "both", "style": "dashed"} if arrow == "<->" else edge_style
        dot.add_edge(node_ids[left], node_ids[right], **edge_style)
    with capture_stderr():  # suppresses fontconfig warnings
        svg = dot.draw(format="svg", prog="dot").decode()
    return Drawing(svg[svg.index("<svg") :])


def _format_label(node: str) -> str:
    """Wrap a node name, and escape backslashes, entities and angle brackets for Graphviz."""
    lines = textwrap.wrap(re.sub(r"[\x00-\x1f\x7f\ufffe\uffff]", " ", node), 28, max_lines=6)
    return r"\n".join(html.escape(line, quote=False).replace("\\", r"\\") for line in lines)


def _format_legend(roles: Set[str]) -> str:
    cells = "".join(
        f'<td bgcolor="{fill}" border="1" style="{"dashed" if role == "latent" else "solid"}">'
        f"{role}</td>"
        for role, fill in _FILL_COLORS.items()
        if role in roles
    )
    return f'<<table border="0" cellspacing="6" cellpadding="3"><tr>{cells}</tr></table>>'
