"""Control of the numerical libraries' thread pools."""

import sys
from contextlib import AbstractContextManager
from functools import lru_cache

from threadpoolctl import ThreadpoolController


def limit_threads() -> AbstractContextManager[object]:
    """Use one thread: on small matrices, more only add overhead and change the last digits."""
    return _get_controller(len(sys.modules)).limit(limits=1)


@lru_cache(1)
def _get_controller(_module_count: int) -> ThreadpoolController:
    """Scan for libraries, which takes milliseconds, only after an import may have loaded one."""
    return ThreadpoolController()
