"""Messages spread over numbered keys, such as `llm.input_messages.0.message.role`."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from otelmetrics.dialects.messages import HISTORY, ROLES, from_body
from otelmetrics.dialects.values import MAX_NAME, as_text, parse
from otelmetrics.model.span import Message, ToolRequest

_KEY = re.compile(
    r"""(?P<message>\d{1,6})\.(?:message\.)?(?:
        (?P<own>role|content|tool_call_id)
      | contents?\.(?P<part>\d{1,6})(?:\.message_content\.(?P<part_field>text|type))?
      | (?:tool_calls\.(?P<request>\d{1,6})\.(?:tool_call\.)?(?:function\.)?|function_call\.)
        (?P<request_field>id|name|arguments)
    )""",
    re.VERBOSE | re.ASCII,
)


@dataclass(slots=True)
class Slots:
    """The positions of one message's attributes."""

    own: dict[str, int] = field(default_factory=dict)
    parts: dict[int, dict[str, int]] = field(default_factory=dict)
    requests: dict[int, dict[str, int]] = field(default_factory=dict)


def find_slots(keys: tuple[str, ...], prefix: str) -> list[Slots]:
    messages: defaultdict[int, Slots] = defaultdict(Slots)
    for index, key in enumerate(keys):
        if key.startswith(prefix) and (found := _KEY.fullmatch(key, len(prefix))):
            slots = messages[int(found["message"])]
            if found["own"]:
                slots.own[found["own"]] = index
            elif found["part"]:
                slots.parts.setdefault(int(found["part"]), {})[found["part_field"] or "text"] = index
            else:
                slots.requests.setdefault(int(found["request"] or 0), {})[found["request_field"]] = index
    in_order = (messages[number] for number in sorted(messages))
    return [Slots(each.own, dict(sorted(each.parts.items())), dict(sorted(each.requests.items()))) for each in in_order]


def read_slots(at: Callable[[int], str], slots: Slots, *, is_input: bool) -> Sequence[Message]:
    own = slots.own
    role = "user" if is_input else "assistant"
    if "role" in own:
        role = ROLES.get(at(own["role"]), role)
    if is_input and role == "assistant":
        return HISTORY
    text = as_text(at(own["content"])) if "content" in own else ""
    if not text and slots.parts:
        text = "".join(
            as_text(at(part["text"]))
            for part in slots.parts.values()
            if "text" in part and ("type" not in part or at(part["type"]) != "reasoning")
        )
    if is_input and role != "tool" and text.startswith('[{"') and (messages := from_body(role, parse(text))):
        return messages
    requests = []
    for request in slots.requests.values():
        name, call_id, arguments = [at(request[key]) if key in request else "" for key in ("name", "id", "arguments")]
        requests.append(ToolRequest(name[:MAX_NAME], call_id[:MAX_NAME], arguments))
    return [Message(role, text, tuple(requests), at(own["tool_call_id"])[:MAX_NAME] if "tool_call_id" in own else "")]
