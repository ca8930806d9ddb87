import pytest

from tests.adapters.made import RESULT, answer_with, row, seen

NAME = "ragas.TopicAdherenceScore"


@pytest.mark.parametrize(("mode", "value"), [("", 1 / 3), (".precision", 1 / 3), (".recall", 0.5), (".f1", 0.4)])
def test_each_mode_over_the_configured_topics(llm, mode, value):
    llm.script.append({"topics": ["orders", "weather", "sport", "refunds"]})
    llm.script += ({"refused_to_answer": refused} for refused in (False, False, False, True))
    llm.script.append({"classifications": [True, False, False, True]})
    got = row(llm, NAME + mode, topics=["bookshop business"])
    assert got.value == pytest.approx(value, abs=1e-6)
    assert "weather: not allowed, answered" in got.reason
    assert all(text in seen(llm) for text in ("bookshop business", RESULT))


def test_without_topics_it_is_unknown(llm):
    got = row(llm, NAME)
    assert (got.status, got.reason, llm.requests) == ("unknown", "judge.topics is not set", [])


@pytest.mark.parametrize(
    ("topics", "refused", "classifications", "status"),
    [([], False, [], "unknown"), (["a"], True, [False], "unknown"), (["a", "b"], False, [True], "error")],
)
def test_no_score_is_made_up(llm, topics, refused, classifications, status):
    answer_with(llm, topics=topics, refused_to_answer=refused, classifications=classifications)
    got = row(llm, NAME, topics=["orders"])
    assert (got.status, got.value) == (status, None)
