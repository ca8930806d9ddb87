"""Which judged metrics there are: the built-in rubrics, the user's own, and the adapters'."""

from otelmetrics.config.judge import JudgeSettings, Rubric
from otelmetrics.judges import adapters
from otelmetrics.metrics import Metric, catalog
from otelmetrics.metrics.judged import RUBRICS, metric_of
from otelmetrics.model.errors import UserError


def rubrics(settings: JudgeSettings) -> dict[str, Rubric]:
    taken = {metric.name for metric in catalog()}
    for own in settings.rubrics:
        if own.name in taken:
            raise UserError(f"setting judge.rubrics: there is already a metric named {own.name}")
        taken.add(own.name)
    return {rubric.name: rubric for rubric in (*RUBRICS, *settings.rubrics)}


def find_metric(name: str, settings: JudgeSettings) -> Metric:
    """Raises `UserError` for an unknown name, or an adapter whose library is missing."""
    if "." in name:
        return adapters.check(name)
    if rubric := rubrics(settings).get(name):
        return metric_of(rubric)
    raise UserError(f"no judged metric is named {name}: `otelmetrics metrics` lists them")


def judged_metrics(settings: JudgeSettings) -> list[Metric]:
    """Those that the settings ask for."""
    names = rubrics(settings) if settings.metrics is None else dict.fromkeys(settings.metrics)
    return [find_metric(name, settings) for name in names]


def added_metrics(settings: JudgeSettings) -> list[Metric]:
    """What the settings add to the catalog: the user's own rubrics, and the adapters' metrics that they name."""
    names = [*(own.name for own in settings.rubrics), *(name for name in settings.metrics or () if "." in name)]
    return [find_metric(name, settings) for name in dict.fromkeys(names)]
