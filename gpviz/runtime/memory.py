"""Memory checks that reject an operation before it allocates."""

from string.templatelib import Template

import psutil

from gpviz.errors import InputError
from gpviz.runtime.cgroups import read_free_memory

_MIN_CHECKED_BYTES = 2**26
_DEFAULT_REMEDY = "Use fewer lines or markers, or a machine with more memory."


def get_available_memory() -> int:
    """Return the bytes that this process can allocate: the minimum under free memory, `RLIMIT_AS` and the cgroup."""
    limits = [psutil.virtual_memory().available, read_free_memory()]
    process = psutil.Process()
    if hasattr(psutil, "RLIMIT_AS") and (soft_limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        limits.append(soft_limit - process.memory_info().vms)
    return int(max(min(limits), 0))


def require_memory(required_bytes: float, operation: str, remedy: str | Template = _DEFAULT_REMEDY) -> None:
    """Raise `insufficient_memory` if `required_bytes` exceeds the available memory.

    `operation` is the subject of the message, such as "The kinship matrix". `remedy` is its last sentence, as a
    string or a template.
    """
    if required_bytes > _MIN_CHECKED_BYTES and required_bytes > (available_bytes := get_available_memory()):
        required_gb, available_gb = required_bytes / 1e9, available_bytes / 1e9
        raise InputError(
            "insufficient_memory",
            t"{operation} needs about {required_gb:,.2f} GB of memory, but {available_gb:,.2f} GB is free. {remedy}",
        )
