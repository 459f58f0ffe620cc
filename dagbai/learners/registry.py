"""Construction of learners from the `learner` option."""

from collections.abc import Mapping
from typing import Any

from dagbai.exceptions import SettingError
from dagbai.learners.adaptive import AdaptiveLearner
from dagbai.learners.base import Learner
from dagbai.learners.linear import LinearLearner
from dagbai.learners.sklearn import BoostedTreesLearner, SklearnLearner
from dagbai.validation import validate_choice

LearnerLike = Any
"""A learner's name, or a scikit-learn regressor, classifier or pair of both."""

LEARNERS = ("auto", "linear", "trees")


def choose_learners(learner: LearnerLike, seed: int) -> dict[str, Learner]:
    """Return the learners by name. A list of names, or a mapping, specifies several."""
    if isinstance(learner, list | tuple) and all(isinstance(name, str) for name in learner):
        learner = {name: name for name in learner}
    named = learner if isinstance(learner, Mapping) and learner else {"": learner}
    return {str(name): choose_learner(specification, seed) for name, specification in named.items()}


def choose_learner(learner: LearnerLike, seed: int) -> Learner:
    """Return the learner for a name, or for scikit-learn estimators, seeded where they are not."""
    if isinstance(learner, str):
        validate_choice("learner", learner, LEARNERS)
        if learner == "trees":
            return BoostedTreesLearner(seed)
        return LinearLearner() if learner == "linear" else AdaptiveLearner()

    from sklearn.base import clone, is_classifier

    estimators = [*learner] if isinstance(learner, tuple | list) else [learner]
    models = [clone(model) for model in estimators if hasattr(model, "get_params")]
    classifiers = [
        model for model in models if is_classifier(model) and hasattr(model, "predict_proba")
    ]
    regressors = [
        model for model in models if not is_classifier(model) and hasattr(model, "predict")
    ]
    if not 0 < len(estimators) == len(regressors[:1] + classifiers[:1]):
        raise SettingError(
            f"learner cannot be {learner!r}. Give a name, a scikit-learn regressor, "
            "a classifier with predict_proba, or a pair of both."
        )
    for model in models:
        unseeded = (name for name, value in model.get_params().items() if value is None)
        model.set_params(
            **{name: seed % 2**32 for name in unseeded if name.endswith("random_state")}
        )
    return SklearnLearner(
        next(iter(regressors), None), next(iter(classifiers), None), AdaptiveLearner()
    )
