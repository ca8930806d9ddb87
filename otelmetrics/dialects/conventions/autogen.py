"""AutoGen's runtime, where an agent's run is its handling of one message."""

import re

from otelmetrics.dialects.attributes import Attributes
from otelmetrics.dialects.dialect import Dialect
from otelmetrics.model.span import Span

# A team's agents are registered under their name and the team's id.
_PROCESS = re.compile(r"autogen process (.+?)(?:_[0-9a-f-]{36})?(?:\.\(.*)?")


def _classify(span: Span, _: Attributes) -> None:
    if found := _PROCESS.fullmatch(span.name):
        span.kind, span.agent = "agent", found[1]


DIALECT = Dialect(markers=("recipient_agent_",), scopes=("autogen",), classify=_classify)
