"""Tells a file that cannot be read from a machine that cannot read it now."""

import errno

from tower.process.descriptors import SHORTAGES

_MACHINE_FAULTS = (*SHORTAGES, errno.EIO)


class IfReadable:
    """Suppresses the error for a file that is missing, forbidden or of the wrong kind, and any of `others`.

    A shortage or a disk's failure is raised, because the file may be there and matter.
    """

    def __init__(self, *others: type[Exception]) -> None:
        self._others = others

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> bool:
        if isinstance(error, OSError):
            return error.errno not in _MACHINE_FAULTS
        return isinstance(error, self._others)
