# The peer for survival outcomes: print the median CPU seconds, the risk difference and its
# standard error. Usage: Rscript risk_regression.R DATA.csv HORIZON
suppressMessages({
  library(survival)
  library(riskRegression)
})
arguments <- commandArgs(trailingOnly = TRUE)
all_rows <- read.csv(arguments[1])
all_rows$X <- factor(all_rows$X)
horizon <- as.numeric(arguments[2])
covariates <- grep("^Z", names(all_rows), value = TRUE)

# `frame` is global, as `ate` looks up the training data of each model by name.
estimate_risk_difference <- function() {
  event_formula <- reformulate(c("X", covariates), "Surv(time, status)")
  censoring_formula <- reformulate(c("X", covariates), "Surv(time, status == 0)")
  ate(
    event = coxph(event_formula, frame, x = TRUE),
    treatment = glm(reformulate(covariates, "X"), binomial, frame),
    censor = coxph(censoring_formula, frame, x = TRUE),
    data = frame,
    times = horizon,
    estimator = "AIPTW",
    se = TRUE,
    # Like dagbai, omit the nuisance models' terms from the influence function. The default,
    # FALSE, is slower and needs more memory.
    known.nuisance = TRUE,
    # Evaluating the censoring integral in blocks bounds memory, but fails with a single block.
    store = if (nrow(frame) > 5000) c(size.split = 1000),
    verbose = FALSE
  )$diffRisk
}

frame <- head(all_rows, 500)
invisible(estimate_risk_difference()) # warm-up, to exclude lazy loading from the timings
frame <- all_rows
seconds <- c()
while (length(seconds) < 5 && sum(seconds) < 3) {
  timing <- system.time(result <- estimate_risk_difference())
  seconds <- c(seconds, timing[["user.self"]] + timing[["sys.self"]])
}
cat(median(seconds), result$estimate, result$se)
