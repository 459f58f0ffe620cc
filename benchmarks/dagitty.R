# The peer for listing: print the median seconds and the number of minimal sets, up to a limit.
suppressMessages(library(dagitty))
arguments <- commandArgs(trailingOnly = TRUE)
graph <- dagitty(paste(readLines(arguments[1]), collapse = "\n"))
seconds <- c()
while (length(seconds) < 5 && sum(seconds) < 2) {
  start <- Sys.time()
  sets <- adjustmentSets(graph, max.results = as.numeric(arguments[2]))
  seconds <- c(seconds, as.numeric(Sys.time() - start, units = "secs"))
}
cat(median(seconds), length(sets))
