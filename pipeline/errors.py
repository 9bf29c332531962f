"""Errors that a user can act on."""


class Refusal(Exception):
    """Weakstream will not go on. The message names the cause and the way out, in one line."""


class Outage(Exception):
    """A service that reading the input needs is down. The worker reads the same input again."""


ERRORS = Refusal, Outage, ValueError, OSError
"""Those that a command reports in one line."""
