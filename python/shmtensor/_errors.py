from . import _native


class Error(Exception):
    """The base of every error that shmtensor raises."""

    def __init_subclass__(cls) -> None:
        if cls.__module__ == __name__:
            cls.__module__ = "shmtensor"  # as tracebacks and pickles should name it


class NotFound(Error, KeyError):
    """There is no such object, tensor or file."""

    __str__ = Exception.__str__  # KeyError would quote the message


class AlreadyExists(Error):
    """The key belongs to an object that has not ended."""


class Full(Error):
    """There is no room, or a limit has been reached."""


class Timeout(Error, TimeoutError):
    """The wait ran out."""


class Aborted(Error):
    """The writer died or gave up."""


class BadMedia(Error):
    """The file cannot be decoded as asked."""


class InvalidArgument(Error, ValueError):
    """The call is wrong as it stands."""


class PermissionDenied(Error, PermissionError):
    """This user may not do that."""


class Unavailable(Error):
    """The daemon is not there or does not answer."""


class Unsupported(Error):
    """This machine, daemon or build cannot do that."""


# By shmt_status. The first stands for SHMT_OK, and the last for SHMT_INTERRUPTED.
_native.set_error_types(
    (
        Error,
        NotFound,
        AlreadyExists,
        Full,
        Timeout,
        Aborted,
        BadMedia,
        InvalidArgument,
        PermissionDenied,
        Unavailable,
        Unsupported,
        Error,
    )
)
