from otelmetrics.config.section import Section


class PopulationSettings(Section):
    pass
