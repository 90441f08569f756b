"""A list of subscribers."""

import logging
from collections.abc import Callable

logger = logging.getLogger(__name__)


class CallbackList[**Parameters](list[Callable[Parameters, object]]):
    """Calling the list calls each subscriber. An exception is logged, and stops no other call."""

    def __call__(self, *args: Parameters.args, **kwargs: Parameters.kwargs) -> None:
        for callback in self:
            try:
                callback(*args, **kwargs)
            except Exception:
                logger.exception("The callback %s failed.", callback)
