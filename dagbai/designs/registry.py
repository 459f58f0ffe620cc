"""The sampling designs, of which the first that accepts the settings is used."""

from collections.abc import Callable

from dagbai.data.sources import Source
from dagbai.designs.base import SamplingDesign
from dagbai.designs.simple import SimpleRandomSampling
from dagbai.designs.survey import build_survey_sampling
from dagbai.settings import Settings

DESIGNS: list[Callable[[Settings, Source], SamplingDesign | None]] = [
    build_survey_sampling,
    lambda settings, source: SimpleRandomSampling(),
]


def build_design(settings: Settings, source: Source) -> SamplingDesign:
    return next(filter(None, (build(settings, source) for build in DESIGNS)))
