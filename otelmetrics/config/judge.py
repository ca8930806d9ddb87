from otelmetrics.config.section import Section


class JudgeSettings(Section):
    pass
