"""The models by their paths below `sklearn`, with the settings and peers that jobs share."""

from typing import Any, NamedTuple

PERCEPTRON = "linear_model.Perceptron"
SGD = "linear_model.SGDClassifier"
LOGISTIC = "linear_model.LogisticRegression"
LINEAR_SVM = "svm.LinearSVC"
SVC = "svm.SVC"
KNN = "neighbors.KNeighborsClassifier"
NCA = "neighbors.NeighborhoodComponentsAnalysis"
TREE = "tree.DecisionTreeClassifier"
FOREST = "ensemble.RandomForestClassifier"
BOOSTING = "ensemble.HistGradientBoostingClassifier"
MLP = "neural_network.MLPClassifier"

FIVE_EPOCHS = {"max_iter": 5, "tol": None}
HUNDRED_ROUNDS = {"max_iter": 100, "early_stopping": False}

ONEDAL = ("onedal", "sklearn")
TREE_PEERS = ("onedal", "snapml", "sklearn")
BOOSTERS = ("lightgbm-quantised", "lightgbm", "xgboost", "sklearn")
BOOSTED_PREDICTORS = ("daal4py", "xgboost", "lightgbm", "sklearn")


class Model(NamedTuple):
    path: str
    params: dict[str, Any]
    peers: tuple[str, ...] = ("sklearn",)


MODELS = {
    "perceptron": Model(PERCEPTRON, FIVE_EPOCHS),
    "sgd": Model(SGD, FIVE_EPOCHS | {"loss": "log_loss"}),
    "logistic": Model(LOGISTIC, {}, ONEDAL),
    "linearsvm": Model(LINEAR_SVM, {}),
    "svc": Model(SVC, {}, ONEDAL),
    "knn": Model(KNN, {}, ONEDAL),
    "tree": Model(TREE, {}, TREE_PEERS),
    "forest": Model(FOREST, {}, TREE_PEERS),
    "boosting": Model(BOOSTING, HUNDRED_ROUNDS, BOOSTERS),
    "mlp": Model(MLP, {"max_iter": 5}),
}
