"""The failures that cross from one stage to another."""


class UserError(Exception):
    """Bad usage or input. The message is one clear line that names the cause."""


class Overloaded(Exception):
    """The work cannot be taken now, and the sender should retry."""
