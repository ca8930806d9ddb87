"""A session's agents and tools as a graph."""

from collections import Counter
from itertools import pairwise
from typing import TYPE_CHECKING

from otelmetrics.metrics.flow import NO_AGENT, acting_agents
from otelmetrics.model.session import Session

if TYPE_CHECKING:
    import networkx as nx


def agent_graph(session: Session) -> "nx.DiGraph[tuple[str, str]]":
    """Nodes are ("agent", name) and ("tool", name), since a tool may share an agent's name.

    Edges are handoffs and tool calls. Each edge and node has `count` and `errors`; an agent's count is the times it
    took control. An edge has `loop` set where control can come back along it.
    """
    import networkx as nx

    graph: nx.DiGraph[tuple[str, str]] = nx.DiGraph()
    agents = [("agent", name) for name in acting_agents(session)]
    graph.add_nodes_from((agent, {"count": count, "errors": 0}) for agent, count in Counter(agents).items())
    graph.add_edges_from((*pair, {"count": count, "errors": 0}) for pair, count in Counter(pairwise(agents)).items())

    for call in session.tool_calls:
        agent, tool = ("agent", call.agent or NO_AGENT), ("tool", call.name)
        graph.add_nodes_from([node for node in (agent, tool) if node not in graph], count=0, errors=0)
        if not graph.has_edge(agent, tool):
            graph.add_edge(agent, tool, count=0, errors=0)
        for counts in (graph.nodes[tool], graph.edges[agent, tool]):
            counts["count"] += 1
            counts["errors"] += call.failed

    group = {node: place for place, nodes in enumerate(nx.strongly_connected_components(graph)) for node in nodes}
    for source, target, edge in graph.edges(data=True):
        edge["loop"] = group[source] == group[target]
    return graph
