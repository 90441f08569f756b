"""Describes a model that has no network: its validation result and its limitations."""

from collections.abc import Iterator

from meltwatch.models.penetration.card import ModelCard

MAX_LISTED_WELDS = 5


def describe_validation(card: ModelCard) -> Iterator[str]:
    """Yield sentences about `card.provenance.detector_validation`; none if it is not set."""
    validation = card.provenance.detector_validation
    if validation is None:
        return
    if weld_count := validation.held_out_weld_count:
        rejected = validation.rejected_welds
        yield (
            f"False rejects on left-out good welds: {len(rejected)} of {weld_count} "
            f"({len(rejected) / weld_count:.0%}){f': {_join_names(rejected)}' if rejected else ''}."
        )
    else:
        yield "The false-reject rate is unknown: one good weld cannot be left out. Label about 20."
    if validation.excluded_welds:
        yield (
            "Not used, because they differ too much from the other good welds: "
            f"{_join_names(validation.excluded_welds)}. Check their labels."
        )
    if card.is_deviation_only:
        yield "The model knows no bad class, so a weld that deviates is not_decidable."


def _join_names(names: list[str]) -> str:
    omitted_count = len(names) - MAX_LISTED_WELDS
    suffix = f" and {omitted_count} more" if omitted_count > 0 else ""
    return ", ".join(names[:MAX_LISTED_WELDS]) + suffix
