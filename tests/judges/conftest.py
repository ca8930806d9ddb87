from tests.llm import llm  # noqa: F401
