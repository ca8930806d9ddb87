"""Lays out the agent graph: agents in one column, with their handoffs beside them, and tools in another."""

from dataclasses import dataclass

from otelmetrics.metrics.graph import agent_graph
from otelmetrics.model.session import Session

MOST = {"agent": 12, "tool": 20}
MAX_EDGES = 100
COLUMNS = {"agent": 190, "tool": 650}
NODE_WIDTH = 220
_PITCH = {"agent": 96, "tool": 68}


@dataclass(frozen=True)
class Node:
    kind: str
    name: str
    count: int
    errors: int
    x: int
    y: float  # of its middle


@dataclass(frozen=True)
class Edge:
    source: Node
    target: Node
    count: int
    errors: int
    loop: bool

    @property
    def curve(self) -> list[tuple[float, float]]:
        """A cubic Bézier curve's four points."""
        source, target = self.source, self.target
        if target.kind == "tool":
            start, middle = source.x + NODE_WIDTH, (source.x + NODE_WIDTH + target.x) / 2
            return [(start, source.y), (middle, source.y), (middle, target.y), (target.x, target.y)]
        # A handoff and its way back nest, so that neither hides the other.
        down = target.y > source.y
        x, reach = source.x, min(50 + abs(target.y - source.y) / 4, 170) + (40 if down else 0)
        leaves, arrives = source.y + (-6 if down else -16), target.y + (6 if down else 16)
        return [(x, leaves), (x - reach, leaves), (x - reach, arrives), (x, arrives)]

    @property
    def label_at(self) -> tuple[float, float]:
        t = 0.72 if self.target.kind == "tool" else 0.5
        weights = ((1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3)
        x, y = (sum(w * point[axis] for w, point in zip(weights, self.curve, strict=True)) for axis in (0, 1))
        return x, y


@dataclass(frozen=True)
class Drawing:
    nodes: list[Node]
    edges: list[Edge]
    height: int
    left_out: int  # the least used nodes and edges
    node_width: int = NODE_WIDTH


def draw(session: Session) -> Drawing:
    graph = agent_graph(session)
    columns = {}
    for kind, most in MOST.items():
        members = [node for node in graph if node[0] == kind]
        busiest = set(sorted(members, key=lambda node: -graph.nodes[node]["count"])[:most])
        columns[kind] = [node for node in members if node in busiest]
    height = max(len(column) * _PITCH[kind] for kind, column in columns.items())
    nodes = {
        node: Node(*node, **graph.nodes[node], x=COLUMNS[kind], y=height * (place + 0.5) / len(column))
        for kind, column in columns.items()
        for place, node in enumerate(column)
    }
    edges = [Edge(nodes[a], nodes[b], **data) for a, b, data in graph.edges(data=True) if a in nodes and b in nodes]
    edges = sorted(edges, key=lambda edge: -edge.count)[:MAX_EDGES]
    return Drawing(list(nodes.values()), edges, height, len(graph) - len(nodes) + graph.size() - len(edges))
