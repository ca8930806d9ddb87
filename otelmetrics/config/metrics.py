from typing import Annotated

from pydantic import Field, PositiveInt

from otelmetrics.config.section import Section

Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Price(Section):
    """A model's prices, in US dollars for a million tokens."""

    input: Dollars
    """Input tokens that no cache served."""
    output: Dollars
    """Output tokens, reasoning included."""
    cache_read: Dollars | None = None
    """Input tokens read from a cache. By default, the input price."""
    cache_write: Dollars | None = None
    """Input tokens written to a cache. By default, the input price."""


class MetricSettings(Section):
    """Prices, thresholds and your own metrics."""

    plugin_seconds: float = Field(3, gt=0)
    """The time that a plugin's metric or signal may take in 10 s of a server's stream, before it is set aside."""

    prices: dict[str, Price] = Field(default_factory=dict)
    """Your own prices, by model name. They come before the bundled price table."""
    aliases: dict[str, str] = Field(default_factory=dict)
    """The model that a name in your spans stands for, such as a deployment name or an inference profile."""
    context_windows: dict[str, PositiveInt] = Field(default_factory=dict)
    """Context windows in tokens, by model name. They come before the bundled price table's."""
    retry_threshold: PositiveInt = 3
    """`retry_explosion` is 1 when `retry_streak` exceeds this."""
    pressure_threshold: float = Field(0.8, gt=0, allow_inf_nan=False)
    """A model call that fills this share or more of its context window is named in `token_budget_pressure`."""
    plugins: list[str] = Field(default_factory=list)
    """Python modules, or paths of `.py` files, that declare your own metrics."""
