"""The failures that cross from one stage to another."""


class UserError(Exception):
    """Bad usage or input. The message is one clear line that names the cause."""


class Overloaded(Exception):
    """The work cannot be taken now, and the sender should retry."""


class StoreError(Exception):
    """ClickHouse refused a statement, with its error code, or could not be reached."""

    def __init__(self, message: str, code: int | None = None) -> None:
        super().__init__(message, code)
        self.code = code

    def __str__(self) -> str:
        return str(self.args[0])
