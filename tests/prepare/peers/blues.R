# Simulates two small trials and stores their BLUEs from lme4 and nlme. Run it in this directory: Rscript blues.R
library(lme4)
library(nlme)
set.seed(2)
draw_effects <- function(d, sd, ...) { f <- interaction(d[c(...)], drop = TRUE); rnorm(nlevels(f), 0, sd)[f] }
write_table <- function(table, name) write.csv(table, paste0(name, ".csv"), row.names = FALSE, quote = FALSE)
line_ids <- paste0("L", 1:30)

# The BLUEs about their mean, and each one's error variance about that mean.
tabulate_blues <- function(trial, estimates, covariance) {
  columns <- paste0("line", line_ids)
  centering <- diag(30) - 1 / 30
  data.frame(
    trial, line = line_ids, blue = round(drop(centering %*% estimates[columns]), 6),
    variance = round(diag(centering %*% as.matrix(covariance)[columns, columns] %*% centering), 6)
  )
}

# Incomplete blocks within replicates, and a stand count. The variances are those of the model with random lines.
lattice <- data.frame(
  line = c(replicate(3, sample(line_ids))), block = rep(c("a", "b", "c"), each = 30), subblock = rep(1:6, each = 5),
  stand = rpois(90, 20)
)[-sample(90, 8), ]
lattice$value <- round(
  30 + draw_effects(lattice, 2, "line") + draw_effects(lattice, 3, "block") +
    draw_effects(lattice, 2, "block", "subblock") + 0.5 * lattice$stand + rnorm(82), 2
)
random_fit <- lmer(value ~ stand + (1 | line) + (1 | block / subblock), lattice)
fixed_fit <- lmer(
  value ~ 0 + line + stand + (1 | block / subblock), lattice,
  start = list(theta = getME(random_fit, "theta")[-1]), control = lmerControl(optimizer = NULL)
)
blues <- tabulate_blues("lattice", fixef(fixed_fit), vcov(fixed_fit) * (sigma(random_fit) / sigma(fixed_fit))^2)

# Five environments with unequal error variances.
unequal <- expand.grid(line = line_ids, environment = paste0("E", 1:5))[-sample(150, 20), ]
unequal$value <- round(
  draw_effects(unequal, 2, "line") + draw_effects(unequal, 5, "environment") +
    rnorm(130, 0, c(1, 1, 1.5, 2, 4)[unequal$environment]), 2
)
fit <- gls(value ~ 0 + line + environment, unequal, weights = varIdent(form = ~ 1 | environment))
unequal$error_variance <- round(attr(residuals(fit), "std")^2, 6)

write_table(lattice, "lattice")
write_table(unequal, "unequal")
write_table(rbind(blues, tabulate_blues("unequal", coef(fit), vcov(fit))), "peer_blues")
