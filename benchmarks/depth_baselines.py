"""Baseline depth regressors. Each `fit_` function returns an object with a `predict` method."""

import warnings
from types import SimpleNamespace

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, StandardScaler
from sklearn.svm import SVR


def fit_gaussian_process(settings, depths, signs):
    """Fit Matérn and linear kernels in log space, without monotonicity constraints."""
    is_positive = settings.min(axis=0) > 0
    log_transform = FunctionTransformer(
        lambda x: np.where(is_positive, np.log(np.maximum(x, 1e-12)), x)
    )
    matern = kernels.ConstantKernel() * kernels.Matern(np.ones(len(signs)), nu=2.5)
    kernel = matern + kernels.DotProduct() + kernels.WhiteKernel(0.01)
    pipeline = make_pipeline(
        log_transform, StandardScaler(), GaussianProcessRegressor(kernel, normalize_y=True)
    )
    return _fit_without_warnings(
        TransformedTargetRegressor(pipeline, func=np.log, inverse_func=np.exp), settings, depths
    )


def fit_xgboost(settings, depths, signs):
    from xgboost import XGBRegressor

    constraints = tuple(signs.astype(int).tolist())
    trees = XGBRegressor(
        n_estimators=300,
        max_depth=4,
        learning_rate=0.05,
        monotone_constraints=constraints,
        n_jobs=1,
    )
    return trees.fit(settings, depths)


def fit_dnn(settings, depths, signs, seed):
    """Fit the paper's 3-22-1 network with Adam, without the attention gate or the sign penalty."""
    network = MLPRegressor(
        hidden_layer_sizes=(22,),
        activation="logistic",
        alpha=0.001,
        learning_rate_init=0.05,
        max_iter=2000,
        n_iter_no_change=2000,
        random_state=seed,
    )
    return _fit_without_warnings(_add_min_max_scaling(network), settings, depths)


def fit_cnn(settings, depths, signs, seed):
    """Fit two convolutions along the three inputs. The paper does not give its architecture."""
    import torch
    from torch import nn

    torch.set_num_threads(1)
    torch.manual_seed(seed)
    layers = [nn.Conv1d(1, 16, 2), nn.ReLU(), nn.Conv1d(16, 16, 2), nn.ReLU(), nn.Flatten()]
    network = nn.Sequential(*layers, nn.Linear(16, 1), nn.Flatten(0))
    scaler = MinMaxScaler().fit(settings)

    def scale_inputs(rows):
        return torch.tensor(scaler.transform(rows), dtype=torch.float32)[:, None]

    x, y = scale_inputs(settings), torch.tensor(depths / depths.max(), dtype=torch.float32)
    optimizer = torch.optim.Adam(network.parameters(), 0.01)
    for _ in range(600):
        optimizer.zero_grad()
        nn.functional.mse_loss(network(x), y).backward()
        optimizer.step()
    return SimpleNamespace(
        predict=lambda rows: network(scale_inputs(rows)).detach().double().numpy() * depths.max()
    )


def fit_svm(settings, depths, signs, seed):
    search = GridSearchCV(
        SVR(epsilon=0.01),
        {"C": [1, 10, 100], "gamma": [0.3, 1, 3]},
        scoring="neg_mean_squared_error",
    )
    return _fit_without_warnings(_add_min_max_scaling(search), settings, depths)


def fit_gbdt(settings, depths, signs, seed):
    return GradientBoostingRegressor(n_estimators=200, random_state=seed).fit(settings, depths)


def _add_min_max_scaling(regressor):
    pipeline = make_pipeline(MinMaxScaler(), regressor)
    return TransformedTargetRegressor(pipeline, transformer=MinMaxScaler())


def _fit_without_warnings(regressor, settings, depths):
    """Ignore ConvergenceWarning: a length scale may reach its bound, and Adam's steps are fixed."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return regressor.fit(settings, depths)
