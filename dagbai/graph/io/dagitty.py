"""Parser for the text format of DAGitty's web editor and R package."""

import re
from typing import Any, NoReturn

import networkx as nx

from dagbai.exceptions import GraphError
from dagbai.graph.io.edges import add_edge

_TOKEN = re.compile(
    r"""(?P<separator>[\s;]+)
    | (?P<arrow><->|<-@|@->|@-@|@--|--@|->|<-|--)
    | (?P<name>"(?:\\.|[^"\\\n])*"|(?<![\w.])-?[\w.]+)
    | (?P<punctuation>[][{}=,])
    | (?P<invalid>.)""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"\\.", re.DOTALL)
_FLAG_ALIASES = {"e": "exposure", "source": "exposure", "o": "outcome", "target": "outcome"}
_FLAG_ALIASES |= {"l": "latent", "u": "latent", "a": "adjusted", "s": "selected"}
MAX_NESTING_DEPTH = 50


def parse_dagitty(text: str, origin: str) -> nx.DiGraph:
    """Return the graph in `text`, with or without an enclosing `dag { }`.

    >>> sorted(parse_dagitty("dag { x <- {a b} -> y }", "").edges)
    [('a', 'x'), ('a', 'y'), ('b', 'x'), ('b', 'y')]
    """
    return _Parser(text, origin).parse_graph()


class _Parser:
    def __init__(self, text: str, origin: str) -> None:
        self.text, self.origin, self.graph = text, origin, nx.DiGraph()
        self.tokens = [token for token in _TOKEN.finditer(text) if token.lastgroup != "separator"][
            ::-1
        ]

    def parse_graph(self) -> nx.DiGraph:
        if header := re.match(r'\s*(dag|pdag|mag|pag)(\s+[\w.]+|\s*"[^"]*")?\s*\{', self.text):
            if header[1] in ("mag", "pag"):
                raise GraphError(
                    f"{self.origin} holds a {header[1]}, whose edges may be confounded. "
                    "Use a dag, with <-> for each latent common cause."
                )
            while self.tokens[-1][0] != "{":
                self.tokens.pop()
            self.parse_group(0)
        while self.tokens:
            if header:
                self.raise_syntax_error("the end of the file")
            self.parse_statement(0)
        return self.graph

    def parse_group(self, depth: int) -> list[str]:
        """Parse one node or a braced list of statements, and return the node names."""
        if not self.accept_token("{"):
            name = self.parse_name()
            self.graph.add_node(name)
            return [name]
        if depth > MAX_NESTING_DEPTH:
            self.raise_syntax_error("fewer braces")
        names = []
        while not self.accept_token("}"):
            names += self.parse_statement(depth + 1)
        return list(dict.fromkeys(names))

    def parse_statement(self, depth: int) -> list[str]:
        if len(self.tokens) > 1 and self.tokens[-2][0] == "=":
            self.graph.graph.update([self.parse_attribute()])
            return []
        if self.accept_token("graph"):
            self.graph.graph.update(self.parse_attributes())
            return []
        groups, arrows = [self.parse_group(depth)], []
        while self.tokens and self.tokens[-1].lastgroup == "arrow":
            arrows.append(self.tokens.pop()[0])
            groups.append(self.parse_group(depth))
        attributes = self.parse_attributes()
        for lefts, arrow, rights in zip(groups, arrows, groups[1:], strict=False):
            add_edge(self.graph, lefts, arrow, rights, attributes)
        if not arrows:
            node_attributes = {
                _FLAG_ALIASES.get(k, k) if v is True else k: v for k, v in attributes.items()
            }
            self.graph.add_nodes_from((name, node_attributes) for name in groups[0])
        return [name for names in groups for name in names]

    def parse_attributes(self) -> dict[str, Any]:
        found = []
        if self.accept_token("["):
            while not self.accept_token("]"):
                found.append(self.parse_attribute())
                self.accept_token(",")
        return dict(found)

    def parse_attribute(self) -> tuple[str, str | bool]:
        return self.parse_name(), self.parse_name() if self.accept_token("=") else True

    def parse_name(self) -> str:
        if not self.tokens or self.tokens[-1].lastgroup != "name":
            self.raise_syntax_error("a name")
        token_text = self.tokens.pop()[0]
        if not token_text.startswith('"'):
            return token_text
        return _ESCAPE.sub(
            lambda pair: {'\\"': '"', "\\\n": ""}.get(pair[0], pair[0]), token_text[1:-1]
        )

    def accept_token(self, token_text: str) -> bool:
        return bool(self.tokens and self.tokens[-1][0] == token_text and self.tokens.pop())

    def raise_syntax_error(self, expected: str) -> NoReturn:
        offset = self.tokens[-1].start() if self.tokens else len(self.text.rstrip())
        found = repr(self.tokens[-1][0]) if self.tokens else "the end of the file"
        line = self.text.count("\n", 0, offset) + 1
        raise GraphError(
            f"{self.origin} is not valid dagitty text: line {line} has {found} in place of "
            f"{expected}. Close every bracket, and put double quotes around any name that contains "
            "characters other than letters, digits, _ and dots."
        )
