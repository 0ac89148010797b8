# The calls that the cases make. Each takes numbers and returns a named list of numbers.

# ldr's iterative fits assign into the locked base environment. A copy whose enclosure binds that
# name to a scratch environment runs unchanged, and the real one stays locked.
runnable <- function(f) {
  environment(f) <- list2env(list(.BaseNamespaceEnv = new.env()), parent = environment(f))
  f
}

numbers <- function(fit, fields) Filter(is.numeric, unclass(fit)[intersect(fields, names(fit))])

LDR_FIELDS <- c("Muhat", "Gammahat", "Gammahat0", "Betahat", "Deltahat", "evalues", "loglik", "numpar", "numdir",
                "aic", "bic", "R")

ldr_fit <- function(x, y, f, ndir, structure, eps = 1e-12, test = FALSE) {
  set.seed(1)
  runnable(ldr::pfc)(x, y, f, numdir = ndir, structure = structure, eps_aniso = eps,
                     numdir.test = test)
}

ldr_pfc <- function(...) numbers(ldr_fit(...), LDR_FIELDS)

ldr_dimension_test <- function(...) as.list(summary(ldr_fit(..., test = TRUE))$LRT[c("Stat", "df")])

ldr_structure_test <- function(null, wider, ...) {
  fits <- lapply(c(null, wider), function(structure) ldr_fit(..., structure = structure))
  utils::capture.output(test <- ldr::structure.test(fits[[1]], fits[[2]]))
  as.list(test$LRT[c("Stat", "df")])
}

ldr_screen <- function(x, f) {
  colnames(x) <- paste0("x", seq_len(ncol(x)))
  table <- ldr::screen.pfc(x, f, cutoff = 1)
  table <- table[order(table$Index), ]
  list(statistic = table$F, pvalue = table$`P-value`)
}

ldr_lad <- function(x, groups, ndir, nslices = NULL) {
  set.seed(1)
  numbers(runnable(ldr::lad)(x, factor(groups), numdir = ndir, nslices = nslices), LDR_FIELDS)
}

ldr_core <- function(x, groups, ndir) {
  set.seed(1)
  covariances <- unname(lapply(split.data.frame(x, groups), cov))
  fit <- runnable(ldr::core)(Sigmas = covariances, ns = as.vector(table(groups)), numdir = ndir)
  numbers(fit, LDR_FIELDS)
}

ldr_basis <- function(y, ...) list(f = unclass(ldr::bf(y, ...)))

ldr_slices <- function(y, count) list(codes = ldr::ldr.slices(y, count)$slice.indicator)

ldr_raw_polynomial <- function(x, y, degree) {
  fit <- try(ldr_fit(x, y, ldr::bf(y, "poly", degree = degree), 1, "unstr"), silent = TRUE)
  list(loglik = if (inherits(fit, "try-error")) NaN else fit$loglik)
}

# glmnet 5 takes its accuracy in `control`, which glmnet 4 would silently ignore.
accurately <- function(f, ..., thresh = 1e-24) {
  accuracy <- list(thresh = thresh, maxit = 1e8)
  if (packageVersion("glmnet") >= "5.0") accuracy <- list(control = accuracy)
  do.call(f, c(list(...), accuracy))
}

glmnet_path <- function(x, y, new, ...) {
  fit <- accurately(glmnet::glmnet, x, y, ...)
  list(lambda = fit$lambda, coef = t(as.matrix(coef(fit))), predicted = predict(fit, new))
}

glmnet_cv <- function(x, y, ...) {
  numbers(accurately(glmnet::cv.glmnet, x, y, ...), c("cvm", "cvsd", "lambda.min", "lambda.1se"))
}

pls_fit <- function(x, y, new, ncomp, scale, foldid) {
  fit <- pls::plsr(y ~ x, ncomp = ncomp, scale = scale, validation = "CV",
                   segments = unname(split(seq_along(y), foldid)))
  list(coef = t(drop(coef(fit, ncomp = seq_len(ncomp)))), scores = unclass(fit$scores),
       predicted = drop(predict(fit, data.frame(x = I(new)), ncomp = ncomp)),
       rmsep = drop(pls::RMSEP(fit, "CV", intercept = FALSE)$val))
}

pls_spectra <- function(name, response) {
  frame <- getExportedValue("pls", name)
  list(x = unclass(frame$NIR), y = frame[[response]])
}

pls_several <- function(x, y, new, ncomp, scale, foldid) {
  fit <- pls::plsr(y ~ x, ncomp = ncomp, scale = scale, validation = "CV",
                   segments = unname(split(seq_along(foldid), foldid)))
  list(coef = drop(coef(fit, ncomp = ncomp)), scores = unclass(fit$scores),
       predicted = drop(predict(fit, data.frame(x = I(new)), ncomp = ncomp)),
       msep = colSums(pls::MSEP(fit, "CV", intercept = FALSE)$val[1, , ]))
}

canonical <- function(x, y, new) {
  found <- stats::cancor(x, y)
  list(cor = found$cor, directions = found$xcoef[, seq_along(found$cor)],
       predicted = cbind(1, new) %*% coef(stats::lm(y ~ x)))
}
