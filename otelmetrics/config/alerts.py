from otelmetrics.config.section import Section


class AlertSettings(Section):
    pass
