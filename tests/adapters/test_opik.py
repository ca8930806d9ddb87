import pytest

from tests.adapters.made import QUESTION, RESULT, answer_with, order, row, seen


def test_hallucination_is_judged_against_the_tool_results(llm):
    answer_with(llm, score=0.2, reason=["The date is given."])
    got = row(llm, "opik.Hallucination")
    assert (got.value, int(got.span_id, 16)) == (0.2, 3)
    assert "The date is given." in got.reason
    assert all(text in seen(llm) for text in (QUESTION, RESULT))


def test_a_score_out_of_range_is_an_error(llm):
    answer_with(llm, score=7, reason="")
    assert row(llm, "opik.Hallucination").status == "error"


@pytest.mark.parametrize(
    ("answer", "label", "lowest", "highest"),
    [("Wonderful, great!", "pos", 0.8, 1), ("Awful, terrible.", "neg", 0, 0.2), ("It is a parcel.", "neu", 0.5, 0.5)],
)
def test_sentiment_needs_no_model(llm, answer, label, lowest, highest):
    got = row(llm, "opik.Sentiment", order(answer))
    assert (got.label, llm.requests) == (label, [])
    assert lowest <= got.value <= highest
