from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """A group of settings. Each field's docstring is its entry in the settings reference."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, hide_input_in_errors=True)
