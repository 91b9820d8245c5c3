"""The exceptions that are parallgo's own."""


class BackendUnavailableError(RuntimeError):
    """A backend cannot run here. The message gives the cause and the remedy.

    Examples:
        >>> pg.reduce([3, 1, 4], backend="cpu:1")
        Traceback (most recent call last):
        parallgo.BackendUnavailableError: there is no device cpu:1...
    """

    __module__ = "parallgo"


class OperatorError(TypeError):
    """A function cannot be compiled. The message names the construct and its line.

    Examples:
        >>> pg.transform(lambda v: [v, v], [3, 1, 4])
        Traceback (most recent call last):
        parallgo.OperatorError: a list is not supported...
    """

    __module__ = "parallgo"
