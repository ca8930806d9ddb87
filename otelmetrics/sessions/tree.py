"""A trace's spans as a tree, whatever their parent ids say."""

from collections import defaultdict
from collections.abc import Mapping

from otelmetrics.model.span import Span

Node = tuple[Span, int, int]  # the span, its parent's position (-1 for none) and its depth


def top_down(spans: Mapping[str, Span]) -> list[Node]:
    """Every span, parents first. A span whose parent is absent is a root, and a cycle is cut at its lowest id."""
    children: defaultdict[str, list[Span]] = defaultdict(list)
    nodes: list[Node] = []
    for span in spans.values():
        if span.parent_id in spans:
            children[span.parent_id].append(span)
        else:
            nodes.append((span, -1, 0))
    _descend(nodes, 0, children)
    for parent_id in sorted(children):
        if parent_id in children:
            root = _lowest_in_cycle(spans, parent_id)
            children[root.parent_id].remove(root)
            nodes.append((root, -1, 0))
            _descend(nodes, len(nodes) - 1, children)
    return nodes


def _descend(nodes: list[Node], position: int, children: dict[str, list[Span]]) -> None:
    while children and position < len(nodes):
        span, _, depth = nodes[position]
        if span.span_id in children:
            for child in children.pop(span.span_id):
                nodes.append((child, position, depth + 1))
        position += 1


def _lowest_in_cycle(spans: Mapping[str, Span], span_id: str) -> Span:
    path: dict[str, int] = {}
    while span_id not in path:
        path[span_id] = len(path)
        span_id = spans[span_id].parent_id
    return spans[min(list(path)[path[span_id] :])]
