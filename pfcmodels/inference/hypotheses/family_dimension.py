"""P-values for the hypothesis that an envelope, LAD, CORE or generalised fit has enough directions.

Each is the score test at the fit, with the scores for its own parameters projected out.
"""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from ...data.dataset import Data
from ...data.densify import centred_matrix, dense_matrix
from ...data.group_moments import Groups, group_parameters
from ...numerics.checks import require_memory
from ...numerics.linalg import thin_svd, unit_columns
from ...numerics.record import Array
from ...prediction.families import FamilyFit
from ...prediction.reductions import PFCFit, Reduction
from .flips import Flips, from_scores
from .references import wishart_ratio
from .scores import Columns, association
from .units import Units


def lad_pvalue(data: Data, fit: Reduction, classes: Array) -> float:
    """`classes` holds each row's class or slice, as codes from 0."""
    return _spread_pvalue(data, fit, classes, np.ones((len(classes), 1)))


def core_pvalue(data: Data, fit: Reduction, classes: Array) -> float:
    return _spread_pvalue(data, fit, classes, np.eye(classes.max() + 1)[classes])


def wishart_pvalue(groups: Groups, with_means: bool, ndir: int, statistic: float) -> float:
    """For the likelihood ratio of LAD or CORE under normal errors. It needs no rows."""
    n, (h, p) = groups.counts.sum(), groups.gaps.shape
    df = group_parameters(p, h, p, with_means) - group_parameters(p, h, ndir, with_means)
    null = (n, n - (1 if with_means else h) - ndir)
    parts = [(count, count - 1 - ndir) for count in groups.counts]
    return wishart_ratio(statistic, df, df + ndir * (p - ndir), p - ndir, null, parts)


def _spread_pvalue(data: Data, fit: Reduction, classes: Array, means: Array) -> float:
    """Given the reduction t, the rest b of x has one regression and one covariance in all classes.

    So b is unrelated to class × (1, t), and bb′ to the class. `means` spans the free means.
    """
    units, member = Units(data), np.eye(classes.max() + 1)[classes]
    x, d = centred_matrix(data)[:, fit.varies], fit.directions.shape[1]
    x = units.residuals(x, units.nuisance(means)) / units.roots
    heavy = np.sqrt(data.frequencies / data.n)[:, None]
    white, root = np.linalg.qr(x * heavy)
    white = white / heavy @ np.linalg.qr(root @ fit.directions[fit.varies], mode="complete")[0]
    t, b = white[:, :d], white[:, d:]

    # Turning the subspace toward b has the scores b·(Σ_class⁻¹(t − μ_class) − t)′.
    turns = -t
    for rows in member.T > 0:
        shares = data.frequencies[rows] / data.frequencies[rows].sum()
        own = t[rows] - shares @ t[rows]
        turns[rows] += np.linalg.solve((own.T * shares) @ own, own.T).T
    slopes = np.hstack([member, (member[:, :, None] * t[:, None]).reshape(len(t), -1)])
    linear = _related(units, slopes, b, units.nuisance(means, t, turns))

    j, k = np.triu_indices(b.shape[1])
    require_memory(4.0 * len(j) * max(len(b), len(j)), "The robust test", 'Use method="chisq".')
    # A square has twice the variance of a product.
    products = b[:, j] * b[:, k] * np.where(j == k, np.sqrt(0.5), 1)
    return float(linear.plus(_related(units, member, products, units.nuisance())).pvalue())


def _related(units: Units, columns: Array, b: Array, nuisance: Array) -> Flips:
    b = units.residuals(b, nuisance) / units.roots
    contrasts = units.contrasts(columns, nuisance)
    return association(units, contrasts, nuisance, Columns(b, np.zeros(b.shape[1])))


def envelope_pvalue(data: Data, fit: PFCFit) -> float:
    """Outside the envelope, each principal component b_j is unrelated to f and to t = Γ′x.

    Turning Γ toward b_j, whose variance is ω_j, has the scores b_j·(Ω⁻¹(t − βf) − t/ω_j)′.
    """
    units, x, gamma = Units(data), centred_matrix(data)[:, fit.varies], fit.gamma[fit.varies]
    heavy, d = np.sqrt(data.frequencies / data.n)[:, None], gamma.shape[1]
    outside = np.linalg.qr(gamma, mode="complete")[0][:, d:]
    b, lengths, _ = thin_svd(x @ outside * heavy)
    t = x @ gamma
    errors = t - data.f @ fit.beta.T
    pull = np.linalg.solve(fit.delta.between(fit.gamma), errors.T).T
    columns = np.hstack([data.f, unit_columns(t * heavy) / heavy])
    totals, scores = [], []
    for own, length in zip(b.T, lengths, strict=True):
        nuisance = units.nuisance(pull - t / length**2)
        contrasts = units.contrasts(columns, nuisance)
        score = units.totals(contrasts * units.roots * own[:, None] / heavy)
        totals.append(units.copies @ score)
        scores.append(score * units.inflation(contrasts, nuisance)[:, None])
    return float(from_scores(np.hstack(totals), np.hstack(scores), units.copies).pvalue())


def exponential_pvalue(data: Data, fit: FamilyFit, bernoulli: Array, poisson: Array) -> float:
    """Each predictor's GLM has scores for the unused directions of the basis.

    The masks give the predictors' families, and the other predictors are normal. The test holds
    under overdispersion and dependence between predictors too.
    """
    d, x = len(fit.beta), dense_matrix(data)
    axes = np.linalg.qr(fit.beta.T, mode="complete")[0]
    f, loadings = data.f @ axes, fit.gamma @ fit.beta @ axes[:, :d]
    totals, scores, turns = [], [], []
    for j in np.flatnonzero(fit.varies):
        # The mean, and its derivative in the linear predictor η, which is the GLM's weight.
        mean = eta = fit.intercepts[j] + f[:, :d] @ loadings[j]
        slope = np.ones(len(eta))
        if bernoulli[j]:
            mean, slope = expit(eta), expit(eta) * expit(-eta)
        elif poisson[j]:
            mean = slope = np.exp(eta)
        slope, scale = np.maximum(slope, 1e-12), np.sqrt(fit.dispersions[j])
        units = Units(replace(data, weights=data.frequencies * slope))
        nuisance = units.nuisance(f[:, :d])
        contrasts = units.contrasts(f[:, d:], nuisance)
        score = units.totals(contrasts * units.roots * ((x[:, j] - mean) / slope / scale)[:, None])
        totals.append(units.copies @ score)
        scores.append(score * units.inflation(contrasts, nuisance)[:, None])
        # Turning a used direction toward an unused one moves η by their product with the loading.
        turns.append(np.kron(units.cross(contrasts, units.roots * f[:, d:]), loadings[j] / scale))
    fitted, every = np.linalg.qr(np.vstack(turns))[0], np.hstack(scores)
    every -= every @ fitted @ fitted.T
    return float(from_scores(np.hstack(totals), every, units.copies).pvalue())
