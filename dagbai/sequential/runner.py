"""The loop that every pilot runs on: live, recorded or replayed."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from dagbai.sequential.ledger import Batch
from dagbai.sequential.state import PilotState
from dagbai.threads import limit_threads

BatchCallback = Callable[[Any], None]
"""Takes the `PilotState`, or its subclass, after each batch."""


def iter_requests(state: PilotState) -> Iterator[Batch]:
    """Yield each batch that the pilot requests, until it stops."""
    return iter(state.request_batch, None)


def run_batches(
    state: PilotState, batches: Iterable[Batch] | None = None, callback: BatchCallback | None = None
) -> PilotState:
    """Add `batches` to a pilot; by default, those that it requests."""
    with limit_threads():
        for batch in iter_requests(state) if batches is None else batches:
            state.add_batch(batch)
            if callback:
                callback(state)
    return state
