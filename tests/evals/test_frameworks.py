"""These need langgraph, llama-index-core and openinference-instrumentation-langchain, and use their fake models."""

import pytest
from opentelemetry.sdk.trace import TracerProvider

from otelmetrics import langchain_target, llamaindex_target, run_suite

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("embedded_engine")]


@pytest.fixture(autouse=True)
def _no_telemetry(monkeypatch):
    for name in ("LANGSMITH_TRACING", "LANGCHAIN_TRACING_V2"):
        monkeypatch.setenv(name, "false")


def cases(function, *questions, **options):
    tests = [{"question": question, "expect": {}} for question in questions]
    run = run_suite({"criteria": [], "tests": tests}, function, **options)
    run.assert_passed()
    return run.cases


def test_langchain_models_and_chains():
    pytest.importorskip("langchain_core")
    from langchain_core.language_models import ParrotFakeChatModel
    from langchain_core.output_parsers import StrOutputParser
    from langchain_core.prompts import ChatPromptTemplate

    model = ParrotFakeChatModel()
    chain = ChatPromptTemplate([("user", "About {topic}")]) | model | StrOutputParser()
    assert cases(langchain_target(model), "tea")[0].output == "tea"
    assert cases(langchain_target(chain, input_key="topic"), "tea")[0].output == "About tea"
    assert cases(langchain_target(chain | {"answer": str.upper, "n": len}), "tea")[0].output == "ABOUT TEA"


def test_an_instrumented_langgraph_graph_shows_its_tools():
    pytest.importorskip("langgraph")
    from langchain_core.language_models import ParrotFakeChatModel
    from langchain_core.tools import tool
    from langgraph.graph import MessagesState, StateGraph
    from openinference.instrumentation.langchain import LangChainInstrumentor

    @tool
    def shout(text: str) -> str:
        """Makes text loud."""
        return text.upper()

    def reply(state: MessagesState):
        return {"messages": [ParrotFakeChatModel().invoke(shout.invoke(state["messages"][-1].content))]}

    graph = StateGraph(MessagesState).add_node(reply).set_entry_point("reply").compile()
    LangChainInstrumentor().instrument(tracer_provider=(provider := TracerProvider()))
    try:
        found = cases(langchain_target(graph, input_key="messages"), "tea", "jam", tracer_provider=provider)
    finally:
        LangChainInstrumentor().uninstrument()
    assert [(case.output, case.path, case.values["llm_calls"]) for case in found] == [
        ("TEA", ["shout"], 1),
        ("JAM", ["shout"], 1),
    ]


def test_llamaindex_engines_and_agents():
    pytest.importorskip("llama_index.core")
    from llama_index.core import Settings, SummaryIndex
    from llama_index.core.agent.workflow import ReActAgent
    from llama_index.core.chat_engine import SimpleChatEngine
    from llama_index.core.llms import MockLLM
    from llama_index.core.schema import TextNode

    Settings.tokenizer = str.split  # the default one may be downloaded
    Settings.llm = model = MockLLM()  # it answers with its prompt
    engine = SummaryIndex([TextNode(text="We open at nine.")]).as_query_engine()
    assert "We open at nine." in cases(llamaindex_target(engine), "When?")[0].output

    first, second = cases(llamaindex_target(SimpleChatEngine.from_defaults()), "apples", "pears")
    assert ("apples" in first.output, "pears" in second.output, "apples" in second.output) == (True, True, False)

    class Answering(MockLLM):
        def complete(self, prompt, formatted=False, **_):
            return model.complete("Thought: I know.\nAnswer: At nine.")

    assert cases(llamaindex_target(ReActAgent(llm=Answering(), streaming=False)), "When?")[0].output == "At nine."
