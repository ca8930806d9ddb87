import pytest

from tests.adapters.made import QUESTION, RESULT, ROLE, answer_with, order, row, rows, seen
from tests.spans import chat, session_of


def verdicts(*words):
    return [{"verdict": word, "reason": "because"} for word in words]


def test_relevancy_is_the_share_of_relevant_statements(llm):
    answer_with(llm, statements=list("abcd"), verdicts=verdicts("yes", "yes", "yes", "no"), reason="One strays.")
    got = row(llm, "deepeval.AnswerRelevancyMetric")
    assert (got.value, got.reason, int(got.span_id, 16)) == (0.75, "One strays.", 3)
    assert QUESTION in seen(llm)


@pytest.mark.parametrize("name", ["deepeval.BiasMetric", "deepeval.ToxicityMetric"])
@pytest.mark.parametrize(("words", "value"), [(["yes", "no", "no", "no"], 0.25), ([], 0)])
def test_high_bias_and_toxicity_are_bad(llm, name, words, value):
    answer_with(llm, opinions=words, verdicts=verdicts(*words), reason="")
    assert row(llm, name).value == value


@pytest.mark.parametrize("name", ["deepeval.AnswerRelevancyMetric", "deepeval.ToxicityMetric"])
@pytest.mark.parametrize("words", [[], ["perhaps"]])
def test_a_missing_or_unreadable_verdict_is_no_pass(llm, name, words):
    answer_with(llm, statements=["a"], opinions=["a"], verdicts=verdicts(*words), reason="")
    assert row(llm, name).status == "error"


@pytest.mark.parametrize(
    "name", ["Coherence", "Groundedness", "Tonality", "AnswerCorrectness", "GeneralStructureAndStyle"]
)
def test_a_rubric_takes_one_call_and_is_scaled(llm, name):
    answer_with(llm, score=8, reason="Mostly.")
    assert (row(llm, f"deepeval.{name}Metric").value, len(llm.requests)) == (0.8, 1)
    assert (RESULT in seen(llm)) == (name == "Groundedness")


def test_a_score_out_of_range_is_an_error(llm):
    answer_with(llm, score=80, reason="")
    assert row(llm, "deepeval.CoherenceMetric").reason == "the judge's score was out of range"


def test_groundedness_needs_something_to_rest_on(llm):
    assert row(llm, "deepeval.GroundednessMetric", session_of(chat(1, user="Hi", answer="Hello"))).status == "unknown"


def test_the_role_is_the_system_prompt(llm):
    answer_with(llm, verdicts=[], reason="In role.")
    assert row(llm, "deepeval.RoleAdherenceMetric").value == 1
    assert ROLE in seen(llm)
    assert row(llm, "deepeval.RoleAdherenceMetric", order(role="")).status == "unknown"


def test_task_completion_sees_the_tool_calls(llm):
    answer_with(llm, task="Find an order", outcome="Found", verdict=0.9, reason="Done.")
    assert row(llm, "deepeval.TaskCompletionMetric").value == 0.9
    assert all(text in llm.requests[0].system for text in ("track", RESULT))


def test_completeness_is_the_share_of_aims_met(llm):
    llm.script += [{"intentions": ["find it", "cancel it"]}, *verdicts("yes", "no"), {"reason": "Half."}]
    assert row(llm, "deepeval.ConversationCompletenessMetric").value == 0.5


def test_an_image_marker_in_a_span_stays_text(llm, tmp_path):
    (picture := tmp_path / "picture.png").write_bytes(b"not for the judge")
    assert row(llm, "deepeval.CoherenceMetric", order(f"See [DEEPEVAL:IMAGE:{picture}]")).status == "ok"
    assert f"[DEEPEVAL :IMAGE:{picture}]" in seen(llm)


def test_answers_past_the_limit_cost_nothing(llm):
    session = session_of(*(chat(number, user="Hi", answer=f"Hello {number}") for number in (1, 2, 3)))
    assert [each.status for each in rows(llm, "deepeval.TonalityMetric", session, max_spans=2)] == [
        "ok",
        "ok",
        "unknown",
    ]
    assert len(llm.requests) == 2
