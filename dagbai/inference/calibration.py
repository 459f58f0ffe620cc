"""The tuned constants of the race, the local search, the variance bounds and the adaptive study.

They were chosen by simulation, for a difference in means under simple random sampling. The error
rate of a certificate depends on them: measure it again after changing one, and for each new
estimand or sampling design. Below, n is a number of rows.
"""

# Normal approximation

MIN_SUPPORT = 12
"""Rows in the smallest group that a variance depends on, below which no bound is given."""
MIN_SHARED_ROW_COUNT = 80
"""Subjects that two arms share, below which their variance ratio is not bounded."""
MIN_SHARED_CLUSTER_COUNT = 30
"""The same, in clusters."""

# Variance estimate

MIN_LOSS_FRACTION = 1 / 2
"""Fraction of the mean loss that must remain after the nuisance correction is subtracted."""
CORRECTION_VARIANCE_FACTOR = 4
"""Weight of var(t) in a single arm's bound: t enters the influence function as l - 2t."""

# Bound on a variance ratio

VARIANCE_FLOOR_NUMERATOR = 200
"""Squared influence of one subject that the sample may lack. Over n, it is a variance floor."""
MODEL_IMPLIED_VARIANCE_FACTOR = 2
"""Variance of a squared residual over its squared mean; 2 for a normal residual."""
MISSPECIFICATION_ALLOWANCE = 5
"""Over √n, the bias from a nonlinearity among the large weights that n rows cannot detect."""
SELECTED_TERM_CHI2 = 4
"""Error, as a χ², of each term that a learner selected from the data. Over n, it is a bias."""
TAIL_REFERENCE_ROW_COUNT = 4000
"""Rows beyond which the relative uncertainty of the extrapolated variance falls below 1."""
TAIL_DEFICIT_FACTOR = 3
"""Weight of the count correction of an arm whose tail has fewer subjects than fitted."""
TAIL_SURPLUS_FACTOR = 2
"""Weight of the count correction of an arm whose tail has more subjects than fitted."""
OPTIMISM_FRACTION = 1 / 8
"""Fraction of the difference in two arms' optimism that is allowed for as overfitting bias."""
MAX_OPTIMISM = 2.0
"""Log ratio of out-of-fold to in-sample loss at which a variance may be anywhere between them."""
MIN_SUBGROUP_PREVALENCE = 0.01
"""The smallest subgroup that a certificate covers."""
SUBGROUP_LOSS = 300
"""Loss of an unsampled subgroup that an early elimination allows for, in subjects' mean losses."""
MAX_UNDERSAMPLED_VARIANCE_RATIO = 100
"""The same allowance, as a variance ratio, where a column shows signs of such a subgroup."""

# Confidence sequences

MIXTURE_TUNING_ROW_COUNT = 1000
"""Rows at which a normal mixture boundary is tightest, by default."""
SPENDING_START_ROW_COUNT = 50
"""Rows up to which no α is spent."""
SPENDING_HALF_ROW_COUNT = 1600
"""Further rows after which half of α is spent."""

# Batch sizes

BATCH_GROWTH = 0.25
"""Default size of a batch, as a fraction of the rows so far."""
MIN_BATCH_SIZE = 30
"""Smallest batch of the race."""
FIRST_RACE_BATCH_SIZE = MIN_SHARED_ROW_COUNT
"""First batch of a race between several arms."""
FIRST_SCREENING_BATCH_SIZE = 150
"""First batch where there is one arm to screen, or a family to search."""
MIN_SEPARATE_BATCH_SIZE = 200
"""First and smallest batch of the algorithms that sample each arm separately."""
MIN_BATCH_GROWTH = 0.15
"""Smallest later batch of the race, as a fraction of a rival's rows."""
MAX_BATCH_GROWTH = 0.6
"""Largest later batch of the race, as a fraction of a rival's rows."""
BATCH_MARGIN_FRACTION = 1 / 3
"""A batch is sized as if a gap were wider than estimated by this fraction of its margin."""

# Race

MAX_LEADER_CANDIDATES = 3
"""Top-ranked arms that are tested for a certificate in each round."""
LEADER_MARGIN_FRACTION = 1 / 2
"""Fraction of its margin of error by which an arm with fewer rows must be ahead to lead."""
COMPETITIVE_Z = 0.5
"""An arm that is behind by more than ε plus so many standard errors takes no share of δ."""
MIN_DELTA_SHARE_COUNT = 2
"""Smallest number of shares into which δ is divided."""
RESERVE_ROW_COUNT = 900
"""Over n, the extra shares of δ that are reserved for the error of the normal approximation."""

# Local search

SEARCH_DELTA_SHARE_COUNT = 4
"""Shares of δ: one for the bounds against centres, and three for a family's own bounds."""
SEARCH_TUNING_ROW_COUNT = 10_000
"""Rows at which the boundary for a family's moves is tightest."""
MAX_MOVES_PER_BATCH = 3
"""Moves of a centre between two batches."""
MIN_IMPROVEMENT_FRACTION = 1 / 5
"""Fraction of log(1 + ε) that a move must gain if it raises the variance."""
MOVE_Z = 1
"""Standard errors by which an arm must be ahead of the centre to replace it."""
PARTIAL_SAMPLE_MOVE_Z = 2
"""The same, for an arm that has fewer rows than the centre."""
MIN_SLACK_FRACTION = 1 / 2
"""Smallest fraction of log(1 + ε) that is left to a family's slack when moves are sampled."""
MIN_ROWS_BEFORE_HOLDOUT = 1500
"""Rows before which the centre moves too often for a holdout sample to be useful."""
MAX_ROWS_PER_HOLDOUT_ROW = 10
"""A move's holdout estimate is used only if it has fewer rows in all than this per holdout row."""
MAX_CORRELATION_ROW_COUNT = 20_000
"""Subjects from which the correlation between the errors of two moves is estimated."""

# Forecasts of further sampling

TYPICAL_CRITICAL_VALUE = 2.8
"""Approximate distance, in standard errors, between an estimated gap and its bound."""
MIN_FORECAST_GROWTH = 0.1
"""Smallest forecast of further rows, as a fraction of the smallest open rival's rows."""
MAX_FORECAST_GROWTH = 100
"""Largest extension of a pilot that is evaluated, as a multiple of those rows."""

# Adaptive study. These steer its spending, and no interval depends on them.

PRIOR_MEDIAN_SLOPE, PRIOR_SLOPE_LOG_SD = 0.52, 0.42
"""The log-normal magnitudes of the slopes in the random linear models, whose noise has SD 1."""
PRIOR_NODE_SD, PRIOR_KIND_SD, PRIOR_ARM_SD = 0.04, 0.3, 0.02
"""Prior deviations of a log variance from the linear models: by node, by kind and by arm."""
PRIOR_LOSS_VARIANCE = 4.0
"""Variance of a loss over its mean; 2 for normal noise and equal weights."""
PRIOR_NOISE_ROW_COUNT = 20
"""Weight, in rows, of the prior on the variance of two arms' difference in loss."""
MIN_NOISE_VARIANCE = 0.05
"""Smallest eigenvalue of the covariance of a subject's relative losses."""
OPTIMISM_ERROR_FRACTION = 1 / 4
"""Error of a log variance after its correction for overfitting, as a fraction of its optimism."""
PRODUCT_BIAS_ROW_COUNT = 1
"""Over n, the variance that errors in the nuisances add, relative to the largest arm's."""
TAIL_STUDY_ROW_COUNT, TAIL_EXPONENT = 1800, 0.5
"""Beyond so many remaining rows, an unmeasured arm's prior variance grows as their power."""
CONTENDER_Z = 3
"""An arm that is behind the leader by so many posterior standard deviations is not explored."""
MIN_EXPLORATION_GAIN = 0.002
"""Fraction of the remaining cost that a batch with further columns must be expected to save."""
MAX_UNUSABLE_ROW_COUNT = 300
"""Rows after which an arm that still has no usable fit is no longer explored."""
DEFAULT_STUDY_ROW_COUNT = 400
"""The size that a study is expected to have, before there are rows to estimate it from."""
FIRST_STUDY_BATCH_SIZE, MIN_EXPLORATION_BATCH_SIZE = 80, 40
"""The first batch, and the smallest later one with further columns."""
MIN_EXPLORATION_SHARE = 0.025
"""Smallest such batch, over the remaining rows. On few rows, a precise arm looks imprecise."""
MAX_STUDY_GROWTH, GROWTH_REFERENCE_ROW_COUNT = 1.5, 400
"""Largest batch, as a multiple of the n rows so far; or √(n / the second), if that is larger."""
UNDERSHOOT_Z = 1.75
"""A batch aims below the forecast of the study's size by so many of its standard errors."""
MIN_STUDY_GROWTH, FINAL_OVERSHOOT = 0.04, 0.003
"""A smaller remainder, as a fraction of the rows so far, is bought at once, with the second."""
