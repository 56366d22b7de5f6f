"""The one kind of error that users are meant to see."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class CovsegError(Exception):
    """A problem that the user can fix. The message names the file, the cause and the way out."""


class UsageError(CovsegError):
    """Arguments that cannot work, whatever the files hold."""


def one_line(error: BaseException) -> str:
    """The message of any error, fit for a terminal line or a table cell."""
    return " ".join(str(error).split()) or type(error).__name__


@contextmanager
def ending_the_command() -> Iterator[None]:
    """For what `python -m monai.bundle run` calls: MONAI would bury the message under tracebacks of its own."""
    try:
        yield
    except Exception as error:
        cause: BaseException | None = error
        while cause and not isinstance(cause, CovsegError):
            cause = cause.__cause__
        if cause:
            raise SystemExit(f"covseg: {cause}") from cause
        raise


@contextmanager
def reading(path: Path | str, kind: str) -> Iterator[None]:
    """Blame the file for whatever a parser raises: on damaged bytes they raise nearly every type."""
    try:
        yield
    except CovsegError:
        raise
    except Exception as error:
        raise CovsegError(f"{path}: cannot be read as {kind} ({one_line(error)[:200]})") from error
