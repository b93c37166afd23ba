"""The one error that users are meant to read."""


class InputError(ValueError):
    """Something the user gave cannot be used. The message is one line: the thing, the cause, the way out."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(message)
