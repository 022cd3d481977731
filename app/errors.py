"""The exit codes, and the errors that are the user's to fix."""

FAILED, BAD_USAGE, ALERTING, COULD_NOT_TELL = 1, 2, 3, 4


class UserError(Exception):
    """Its message names the cause and the fix."""

    def __init__(self, message: str, exit_code: int = FAILED) -> None:
        super().__init__(message)
        self.exit_code = exit_code
