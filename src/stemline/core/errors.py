"""The errors that a user can mend. Each message names the cause and the mend."""


class StemlineError(Exception):
    """Root of every error that stemline raises on purpose."""


class InputError(StemlineError, ValueError):
    """An image, recording, file or setting cannot be used."""


class RigError(InputError):
    """A calibration is unreadable, or does not fit the images."""


class PosesError(InputError):
    """The user's own poses do not fit the images."""


class OutputError(StemlineError):
    """Results cannot be written where they were asked for."""


class MissingExtra(StemlineError):
    """An optional library is not installed."""
