# Two-sided Dunnett p-values by mvtnorm, with its error bounds: Rscript dunnett.R
library(mvtnorm)
set.seed(1)
cases <- expand.grid(t = c(0.7, 2.2, 3.6), df = c(1, 4, 49), comparisons = c(2, 8, 35))
results <- apply(cases, 1, function(case) {
  m <- case[["comparisons"]]
  coverage <- pmvt(-case[["t"]], rep(case[["t"]], m), df = case[["df"]], corr = (diag(m) + 1) / 2,
                 algorithm = GenzBretz(maxpts = 1e5, abseps = 1e-5))
  c(p = 1 - coverage[[1]], error = attr(coverage, "error"))
})
write.csv(cbind(cases, t(results)), "dunnett.csv", row.names = FALSE)
