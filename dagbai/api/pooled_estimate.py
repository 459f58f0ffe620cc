"""Estimation from a pilot file, alone or with the tables of a main study."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from dagbai.api.estimate_result import build_study, collect_estimate_fields
from dagbai.data.readers import ReadOptions
from dagbai.data.sources import open_tables
from dagbai.exceptions import DataError, SettingError
from dagbai.parsing.names import normalize_name
from dagbai.results.estimate import Estimate
from dagbai.sequential.effect import estimate_effect
from dagbai.storage.compatibility import validate_compatible_batch
from dagbai.storage.deduplication import count_known_subjects
from dagbai.storage.ingestion import build_batch
from dagbai.storage.replay import Replay, StoredPilot

TABLE_KEYWORDS = ("table", "query", "id_column", "na_values", "encoding", "decimal")
"""The keywords that describe a main study's table, and so may accompany a pilot file."""


def estimate_from_pilot(
    pilot: StoredPilot,
    source: object,
    table_keywords: Mapping[str, Any],
    roles: Sequence[Any],
    level: float,
    repeats: int | None,
) -> Estimate:
    """Pool the batches and the tables in `source`, by the formula in `roles` if that names one."""
    notes: list[str] = []
    if source is not None:
        pilot, notes = _append_tables(pilot, source, table_keywords)
    state = pilot.replay_study()
    if all(nodes is None for nodes in roles):
        return build_study(state, level, repeats, notes)
    arm = state.candidates.resolve_formula(*roles)
    subjects = state.ledger.find_subjects(arm.nodes | state.measurements.auxiliary_nodes)
    if not len(subjects):
        raise DataError(f"No batch has all the columns of the formula '{arm}'. Omit the formula.")
    if unused_count := state.ledger.row_count - len(subjects):
        notes.append(f"{unused_count:,} rows are not used: they lack the formula's columns.")
    context = state.candidates, state.measurements
    result = estimate_effect(*context, arm, subjects, state.settings.seed, level, repeats)
    options: dict[str, Any] = {"settings": state.settings, "repeats": repeats, "notes": notes}
    return Estimate(
        **collect_estimate_fields(result, arm, subjects, *context, is_selected=False, **options)
    )


def _append_tables(
    pilot: StoredPilot, source: object, keywords: Mapping[str, Any]
) -> tuple[StoredPilot, list[str]]:
    """Add each table as a batch of existing rows, which is not stored."""
    replay, id_column, notes = Replay(pilot.setup), pilot.setup.id_column, []
    name = id_column or replay.settings.repeated_id_column or ""
    if normalize_name(keywords.get("id_column", name)) != normalize_name(name):
        stored = f"its IDs in {name!r}. Rename the column" if name else "no IDs. Omit it"
        raise SettingError(f"id_column={keywords['id_column']!r}, but the pilot file has {stored}.")
    settings = replace(replay.settings, **{**keywords, "id_column": id_column})
    batches = list(pilot.batches)
    for table in open_tables(source, replay.specs, ReadOptions.from_settings(settings)):
        batch, reading_notes = build_batch(table, None, replay.candidates, settings, False)
        notes += reading_notes
        if count := count_known_subjects(batch, batches, replay.specs, id_column):
            notes.append(f"{count:,} subjects of {batch.origin} are repeats, and count once.")
        validate_compatible_batch(batch, batches, replay.dag)
        batches.append(batch)
    if not name:
        notes.append(
            "The pilot has no IDs, so only values were compared to find repeated subjects."
        )
    return StoredPilot(pilot.setup, batches), notes
