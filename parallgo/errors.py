"""The exceptions that are parallgo's own."""


class BackendUnavailableError(RuntimeError):
    """A backend cannot run here. The message gives the cause and what mends it."""


class OperatorError(TypeError):
    """A function cannot be compiled. The message names the construct and its line."""
