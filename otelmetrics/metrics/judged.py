"""The built-in rubrics. A judge gives their values."""

from otelmetrics.config.judge import Rubric
from otelmetrics.metrics.registry import Metric, declare

RUBRICS = (
    Rubric(
        name="goal_success_rate",
        question="Did the user end up with what they came for? 1 if all of it was done and 0 if none was. "
        "Give part marks where it could not be done and the agent said why.",
        needs="request",
        per_agent=True,
        labels=("goal_achieved", "goal_not_achieved"),
    ),
    Rubric(
        name="intent_recognition_accuracy",
        question="Did the agent work on what the user meant? 1 if it read each request rightly, "
        "0 if it took up some other problem.",
        needs="request",
        per_agent=True,
        labels=("intent_recognized", "intent_not_recognized"),
    ),
    Rubric(
        name="groundedness",
        question="Can each factual statement in the answers be traced to a tool result or to text that the agent was "
        "given? 1 if each can, 0 if the main ones have no source.",
        per_agent=True,
        labels=("grounded", "not_grounded"),
    ),
    Rubric(
        name="consistency",
        question="Do the agent's messages fit one another? 1 if facts and manner hold steady throughout, "
        "0 if one message goes against another with no explanation.",
        per_agent=True,
        labels=("consistent", "not_consistent"),
    ),
    Rubric(
        name="context_preservation",
        question="Does each answer carry on from what came before it? 1 if the thread is kept and moved forward, "
        "0 if the answers lose it.",
        per_agent=True,
        labels=("context_preserved", "context_not_preserved"),
    ),
    Rubric(
        name="information_retention",
        question="Did the agent remember what it had been told or had found out? 1 if it got such details right "
        "whenever they mattered, 0 if it forgot them, garbled them or asked for them again.",
        per_agent=True,
        labels=("information_retained", "information_not_retained"),
    ),
    Rubric(
        name="response_completeness",
        question="Was every part of the request dealt with, in enough detail to act on? 1 if nothing is left open, "
        "0 if most is.",
        needs="request",
        per_agent=True,
        labels=("response_complete", "response_not_complete"),
    ),
    Rubric(
        name="workflow_cohesion_index",
        question="Do the steps add up to one sensible plan? 1 if each builds on the last, "
        "0 if steps are missing, repeated for nothing or lead nowhere.",
        needs="request",
        per_agent=True,
        labels=("workflow_cohesive", "workflow_not_cohesive"),
    ),
    Rubric(
        name="component_conflict_rate",
        question="Did the agents and tools pull the same way? 1 if there was no conflict, "
        "0 if one undid, blocked or contradicted another's work.",
        needs="request",
        labels=("not_conflicted", "conflicted"),
    ),
    Rubric(
        name="faithfulness",
        question="Do the answers report their sources as they are? 1 if tool results and supplied text are passed on "
        "without distortion, 0 if the answers misstate them.",
        labels=("faithful", "not_faithful"),
    ),
    Rubric(
        name="relevance",
        question="How much of the answers bears on the request? 1 if all of it does, 0 if none does.",
        needs="request",
        labels=("relevant", "not_relevant"),
    ),
    Rubric(
        name="tool_correctness",
        question="Were the right tools called, with the right arguments? 1 if so, "
        "0.5 if the choice was reasonable but the arguments were off, 0 if the tools did not suit the task.",
        needs="tools",
        labels=("tools_correct", "tools_incorrect"),
    ),
    Rubric(
        name="overall_quality",
        question="All told, how well was the user served? 1 if the answers are right, whole, clear and of use, "
        "0 if they are of no use.",
        needs="request",
        labels=("good", "poor"),
    ),
    Rubric(
        name="tool_utilization_accuracy",
        question="Was this tool call a good step towards the request? 1 if the tool and its arguments fit and it "
        "returned what was needed, 0 if it was the wrong call or brought nothing.",
        about="tool",
        labels=("tool_usage_correct", "tool_usage_incorrect"),
    ),
    Rubric(
        name="task_delegation_accuracy",
        question="Was this agent the one to give the work to? 1 if the task fits its role and it took it on, "
        "0 if the task belonged elsewhere.",
        about="agent",
        labels=("delegation_accurate", "delegation_not_accurate"),
    ),
)


def metric_of(rubric: Rubric) -> Metric:
    description = f"Judged: {rubric.question}"
    if rubric.about == "session":
        return Metric(rubric.name, "session", "score", description, rubric.better, rubric.per_agent)
    return Metric(rubric.name, "span", "score", description, rubric.better)


for _each in map(metric_of, RUBRICS):
    declare(
        _each.name,
        level=_each.level,
        unit=_each.unit,
        description=_each.description,
        better=_each.better,
        per_agent=_each.per_agent,
    )
