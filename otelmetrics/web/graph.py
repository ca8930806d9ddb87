"""Lays out the agent graph: agents in one column, with their handoffs beside them, and tools in another."""

from dataclasses import dataclass

from otelmetrics.metrics.graph import agent_graph
from otelmetrics.model.session import Session

MOST = {"agent": 12, "tool": 20}
MAX_EDGES = 100
COLUMNS = {"agent": 190, "tool": 650}
NODE_WIDTH, NODE_HEIGHT = 220, 52
_PITCH = {"agent": 104, "tool": 68}


@dataclass(frozen=True)
class Node:
    kind: str
    name: str
    count: int
    errors: int
    place: int  # in its column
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
        down = target.y > source.y
        if abs(target.place - source.place) == 1:  # straight across the gap, beside any way back
            x, edge = source.x + NODE_WIDTH // 2 + (-28 if down else 28), NODE_HEIGHT / (2 if down else -2)
            return [(x, y) for y in (source.y + edge, source.y + edge, (source.y + target.y) / 2, target.y - edge)]
        x, reach = source.x, min(40 + abs(target.y - source.y) / 4, 190) + (50 if down else 0)
        leaves, arrives = source.y + (-14 if down else -5), target.y + (14 if down else 5)
        return [(x, leaves), (x - reach, leaves), (x - reach, arrives), (x, arrives)]

    @property
    def label_at(self) -> tuple[float, float]:
        t = 0.72 if self.target.kind == "tool" else 0.55
        weights = ((1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3)
        x, y = (sum(w * point[axis] for w, point in zip(weights, self.curve, strict=True)) for axis in (0, 1))
        return x, y


@dataclass(frozen=True)
class Drawing:
    nodes: list[Node]
    edges: list[Edge]
    width: int
    height: int
    left_out: int  # the least used nodes and edges
    node_size: tuple[int, int] = NODE_WIDTH, NODE_HEIGHT


def draw(session: Session) -> Drawing:
    graph = agent_graph(session)
    columns = {}
    for kind, most in MOST.items():
        members = [node for node in graph if node[0] == kind]
        busiest = set(sorted(members, key=lambda node: -graph.nodes[node]["count"])[:most])
        columns[kind] = [node for node in members if node in busiest]
    height = max(len(column) * _PITCH[kind] for kind, column in columns.items())
    nodes = {
        node: Node(*node, **graph.nodes[node], place=place, x=COLUMNS[kind], y=height * (place + 0.5) / len(column))
        for kind, column in columns.items()
        for place, node in enumerate(column)
    }
    edges = [Edge(nodes[a], nodes[b], **data) for a, b, data in graph.edges(data=True) if a in nodes and b in nodes]
    edges = sorted(edges, key=lambda edge: -edge.count)[:MAX_EDGES]
    width = COLUMNS["tool"] + NODE_WIDTH + 20 if columns["tool"] else 2 * COLUMNS["agent"] + NODE_WIDTH
    return Drawing(list(nodes.values()), edges, width, height, len(graph) - len(nodes) + graph.size() - len(edges))
