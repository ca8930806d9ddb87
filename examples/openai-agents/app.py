"""A support agent. In release 1.1 its tool times out, and the model keeps trying it."""

import sys

from agents import Agent, Runner, function_tool
from openinference.instrumentation import using_session
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from scripted_model import scripted_model

RELEASE = sys.argv[1]

provider = TracerProvider(resource=Resource.create({"service.name": "support-bot", "service.version": RELEASE}))
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
# Exclusive, so that the SDK no longer uploads its traces to OpenAI.
OpenAIAgentsInstrumentor().instrument(tracer_provider=provider, exclusive_processor=True)


@function_tool
def find_order(number: int) -> str:
    """Tells where an order is."""
    if RELEASE == "1.1":
        raise TimeoutError("the order service did not answer")
    return "shipped"


agent = Agent(name="support", model="gpt-4o-mini", tools=[find_order])

with scripted_model():  # Without this, the agent calls OpenAI with your key.
    for number in range(101, 111):
        with using_session(f"chat-{RELEASE}-{number}"):
            Runner.run_sync(agent, f"Where is order {number}?")
