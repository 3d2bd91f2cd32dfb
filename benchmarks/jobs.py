"""Every job, with its data, peers and goals."""

from functools import partial

from . import datasets as ds
from . import files, recipes, tasks
from . import models as m
from .records import FASTEST, Job, Source
from .tasks import fit, fit_predict, predict, predict_one


def synthetic(rows: int, columns: int, queries: int = 20_000, **options: object) -> Source:
    return partial(ds.synthetic, rows, columns, queries, **options)


def kind(name: str, task: object = fit, **options: object) -> partial[Job]:
    """Makes jobs on one of the usual models, with its usual settings and peers."""
    path, params, peers = m.MODELS[name]
    return partial(Job, **{"model": path, "task": task, "params": params, "peers": peers} | options)


def times(ratio: float) -> dict[str, float]:
    return {FASTEST: ratio}


LONG = synthetic(1_000_000, 100)
NARROW = synthetic(1_000_000, 4, 200_000)
TABLE = synthetic(500_000, 28, 200_000)
SHORT_TABLE = synthetic(100_000, 28, 100_000)
FIFTY = synthetic(200_000, 50)
SHORT_FIFTY = synthetic(20_000, 50, 5000)
MODEST = synthetic(20_000, 28, 2000)
TINY = synthetic(200, 28, 200)
FLOAT64 = synthetic(100_000, 40, 2000, form=ds.float64)
FRAME = synthetic(100_000, 40, 2000, form=ds.frame)
MANY_CLASSES = synthetic(50_000, 40, 2000, classes=50)
FEW_WORDS = partial(ds.word_counts, 20_000, 5000, 1000)
LABELS = partial(ds.scored_labels, 10_000_000)
LETTER = partial(files.table, "letter", 16_000)
RAW_ADULT = partial(files.adult, form=files.raw)
SHORT_TEXTS = partial(files.documents, 557_400, 1)
SOME_MESSAGES = partial(files.messages, held_out=1000)
TFIDF = partial(files.message_features, 200_000)
FEW_PICTURES = partial(ds.fashion, queries=500)

MANHATTAN = {"metric": "manhattan"}
LINEAR_MEMORY = {"memory_goal": 0, "plus_model": True}
ENSEMBLE = {"memory_goal": 1, "plus_model": True, "goals": times(2)}

# Accuracy after a few epochs varies with the seed, so these always get several rounds.
perceptron = kind("perceptron", min_rounds=3, **LINEAR_MEMORY)
sgd = kind("sgd", min_rounds=3, **LINEAR_MEMORY)
logistic = kind("logistic", tasks.fit_with_objective, **LINEAR_MEMORY)
linear_svm = kind("linearsvm", tasks.fit_with_objective, **LINEAR_MEMORY)
svc = kind("svc", goals=times(2))
knn = kind("knn", fit_predict, memory_goal=1.6)
scan = partial(knn, peers=(*m.ONEDAL, "faiss"), goals=times(3))
tree = kind("tree", memory_goal=2.5)
forest = kind("forest", **ENSEMBLE)
boosting = kind("boosting", peers=(*m.BOOSTERS, "onedal"), **ENSEMBLE)
mlp = kind("mlp", goals=times(3), min_rounds=2)
metric = partial(Job, data=LABELS, goals=times(5))

GOALS = [
    perceptron("perceptron-1Mx100", data=LONG, goals=times(4)),
    perceptron("perceptron-fashion", data=ds.fashion, goals=times(8)),
    scan("knn-200kx32", data=synthetic(200_000, 32, 10_000)),
    scan("knn-200kx128", data=synthetic(200_000, 128, 5000)),
    scan("knn-fashion", data=ds.fashion),
    knn("knn-1Mx4", data=NARROW, peers=("onedal", "pykdtree", "sklearn"), goals=times(2)),
    knn("knn-manhattan", data=FEW_PICTURES, params=MANHATTAN, goals={FASTEST: 15, "sklearn": 15}),
    tree("tree-500kx28", data=TABLE, goals={FASTEST: 4, "sklearn": 30}),
    tree("tree-fashion", data=ds.fashion, goals={"sklearn": 15}),
    metric("confusion-10M", "metrics.confusion_matrix", tasks.score_labels),
    metric("f1-10M", "metrics.f1_score", tasks.score_labels),
    metric("auc-10M", "metrics.roc_auc_score", tasks.score_ranking, peers=m.ONEDAL),
    Job("best-k-letter", recipes.best_k, tasks.select, LETTER, goals=times(50)),
    Job("best-pruning-adult", recipes.best_pruning, fit, RAW_ADULT, goals=times(50)),
    Job("evaluate-adult", recipes.evaluated_tree, tasks.cross_validate, RAW_ADULT, goals=times(10)),
    forest("forest-100kx28", data=SHORT_TABLE),
    forest("forest-fashion", data=ds.fashion, goals=times(4)),
    forest("forest-predict", task=predict, data=SHORT_TABLE, peers=m.ONEDAL),
    boosting("boosting-500kx28", data=TABLE),
    boosting("boosting-predict", task=predict, data=TABLE, peers=m.BOOSTED_PREDICTORS),
    svc("svc-20kx50", data=SHORT_FIFTY),
    svc("svc-predict", task=predict, data=SHORT_FIFTY),
    linear_svm("linearsvm-200kx50", data=FIFTY, goals=times(5)),
    logistic("logistic-200kx50", data=FIFTY, goals=times(2)),
    mlp("mlp-200kx50", data=FIFTY),
    mlp("mlp-fashion", data=ds.fashion),
    Job("nca-5kx20", m.NCA, tasks.learn_distance, synthetic(5000, 20, 5000), goals=times(5)),
    Job("tfidf-557k", recipes.tfidf, tasks.vectorise, SHORT_TEXTS, goals=times(5)),
    Job(
        "tfidf-long",
        recipes.tfidf,
        tasks.vectorise,
        partial(files.documents, 1000, 500),
        goals=times(5),
    ),
    Job(
        "tfidf-stemming",
        recipes.stemmed_tfidf,
        tasks.vectorise_unchecked,
        SHORT_TEXTS,
        peers=("unstemmed",),
        goals={"unstemmed": 0.77},  # under 30% more time
    ),
    perceptron("perceptron-tfidf", data=TFIDF, goals=times(2)),
    sgd("sgd-tfidf", data=TFIDF, goals=times(2)),
    linear_svm("linearsvm-tfidf", data=TFIDF, goals=times(2)),
    Job("evaluate-spam", recipes.evaluated_spam_filter, tasks.cross_validate, files.messages),
    Job("import", peers=("numpy", "sklearn"), goals={"numpy": 0.5}, measure="import"),
]

# Threads only slow the peers down on small inputs, so they keep their defaults there.
ONE_ROW = {"task": predict_one, "data": MODEST, "goals": times(10), "threaded_peers": False}
FEW_ROWS = {"data": TINY, "peers": ("sklearn",), "goals": {"sklearn": 1}, "threaded_peers": False}

SMALL = [
    kind("perceptron", **ONE_ROW)("onerow-perceptron"),
    kind("tree", **ONE_ROW)("onerow-tree"),
    kind("forest", **ONE_ROW)("onerow-forest", peers=m.ONEDAL),
    kind("boosting", **ONE_ROW)("onerow-boosting", peers=m.BOOSTED_PREDICTORS),
    Job("onerow-spam", recipes.spam_filter, **ONE_ROW | {"data": SOME_MESSAGES}),
    *(
        kind(name, task, **FEW_ROWS)(f"200rows-{task.__name__}-{name}")
        for name in m.MODELS
        for task in (fit, predict)
    ),
    Job("200rows-fit-nca", m.NCA, tasks.learn_distance, **FEW_ROWS),
]

# Fewer trees on the largest shapes, which would take the peers many minutes.
FEW_TREES = {"forest": {"n_estimators": 6}, "boosting": m.HUNDRED_ROUNDS | {"max_iter": 20}}

SHAPES = [
    make(f"{name}-{shape}", data=data, slow=slow, **{"params": FEW_TREES[name]} if slow else {})
    for shape, data, slow in [
        ("1kx28", synthetic(1000, 28), False),
        ("5Mx28", synthetic(5_000_000, 28), True),
        ("200kx10", synthetic(200_000, 10), False),
        ("20kx1000", synthetic(20_000, 1000, 5000), True),
        ("26classes", synthetic(20_000, 28, classes=26), False),
    ]
    for name, make in [("forest", forest), ("boosting", boosting)]
]

TABLES = {
    "adult": files.adult,
    "letter": LETTER,
    "shuttle": partial(files.table, "shuttle", 43_500),
    "spambase": partial(files.table, "spambase", None),
    "flights": partial(files.table, "flights", None),
}
LEVEL = {"task": tasks.fit_with_log_loss, "level_with_best": True, "memory_goal": None}

REAL = [
    *(forest(f"forest-{name}", data=data, **LEVEL) for name, data in TABLES.items()),
    *(
        boosting(
            f"boosting-{name}", data=partial(data, form=files.categories), peers=m.BOOSTERS, **LEVEL
        )
        for name, data in TABLES.items()
    ),
    forest("forest-fashion-loss", data=ds.fashion, slow=True, **LEVEL),
    boosting("boosting-fashion", data=ds.fashion, peers=m.BOOSTERS, slow=True, **LEVEL),
]

UNTUNED = [
    sgd("sgd-500kx28", data=TABLE),
    sgd("sgd-50classes", data=MANY_CLASSES),
    perceptron("perceptron-csr", data=partial(ds.word_counts, 200_000, 50_000, 20_000)),
    perceptron("perceptron-float64", data=FLOAT64),
    perceptron("perceptron-frame", data=FRAME),
    knn("knn-csr", data=FEW_WORDS, peers=("sklearn",)),
    knn("knn-float64", data=FLOAT64),
    *(
        knn(f"knn-{form.__name__}", data=synthetic(100_000, 32, 2000, form=form))
        for form in (ds.outliers, ds.unequal_scales, ds.offset, ds.duplicates, ds.far_queries)
    ),
    tree("tree-csr", data=FEW_WORDS, peers=("sklearn",)),
    tree("tree-float64", data=FLOAT64),
    tree("tree-frame", data=FRAME, peers=m.ONEDAL),
    tree("tree-50classes", data=MANY_CLASSES),
    kind("knn", **ONE_ROW)("onerow-knn", goals={}),
    kind("tree", **ONE_ROW)(
        "onerow-tree-frame", data=synthetic(20_000, 28, form=ds.frame), peers=m.ONEDAL, goals={}
    ),
]

ctrl_c = partial(Job, task=fit_predict, data=ds.fashion, peers=(), measure="interruption")
MANY_EPOCHS = {"max_iter": 100, "tol": None}

CTRL_C = [
    ctrl_c("ctrlc-perceptron", m.PERCEPTRON, data=LONG, params=MANY_EPOCHS),
    ctrl_c("ctrlc-sgd", m.SGD, params=MANY_EPOCHS),
    ctrl_c("ctrlc-logistic", m.LOGISTIC),
    ctrl_c("ctrlc-linearsvm", m.LINEAR_SVM),
    ctrl_c("ctrlc-svc", m.SVC),
    ctrl_c("ctrlc-knn-scan", m.KNN),
    ctrl_c("ctrlc-knn-kdtree", m.KNN, data=NARROW),
    ctrl_c("ctrlc-nca", m.NCA, task=tasks.learn_distance, data=SHORT_FIFTY),
    ctrl_c("ctrlc-tree", m.TREE, data=LONG),
    ctrl_c("ctrlc-forest", m.FOREST, data=TABLE),
    ctrl_c("ctrlc-boosting", m.BOOSTING, data=LONG),
    ctrl_c("ctrlc-mlp", m.MLP),
    ctrl_c("ctrlc-tfidf", recipes.tfidf, task=tasks.vectorise, data=SHORT_TEXTS),
]


def published(name: str, model: str, accuracy: float, rounds: int = 1, **params: object) -> Job:
    """A row of Table 3 in arXiv:1708.07747."""
    return Job(
        f"published-{name}",
        model,
        fit_predict,
        partial(ds.fashion, standardise=True),
        params,
        peers=(),
        published=accuracy,
        min_rounds=rounds,
        slow=model in (m.BOOSTING, m.LINEAR_SVM),
    )


DEPTH_WISE = m.HUNDRED_ROUNDS | {"max_leaf_nodes": None}

PUBLISHED = [
    # The scikit-learn of that year ran the perceptron for five epochs by default.
    published("perceptron-l1", m.PERCEPTRON, 0.782, rounds=5, penalty="l1", **m.FIVE_EPOCHS),
    published("perceptron-l2", m.PERCEPTRON, 0.754, rounds=5, penalty="l2", **m.FIVE_EPOCHS),
    published("knn-manhattan", m.KNN, 0.854, weights="distance", **MANHATTAN),
    published("knn-euclidean", m.KNN, 0.849),
    published("tree-entropy-10", m.TREE, 0.798, criterion="entropy", max_depth=10),
    published("tree-gini-10", m.TREE, 0.788, max_depth=10),
    published("tree-entropy-100", m.TREE, 0.789, criterion="entropy", max_depth=100),
    published("tree-gini-100", m.TREE, 0.785, max_depth=100),
    published("forest-entropy", m.FOREST, 0.873, criterion="entropy", max_depth=100),
    published("forest-gini", m.FOREST, 0.872, max_depth=100),
    published("boosting-10", m.BOOSTING, 0.880, max_depth=10, **DEPTH_WISE),
    published("boosting-3", m.BOOSTING, 0.862, max_depth=3, **DEPTH_WISE),
    published("linearsvm", m.LINEAR_SVM, 0.836, loss="hinge"),
    published("logistic", m.LOGISTIC, 0.841),
    published("svc-c10", m.SVC, 0.897, C=10),
    published("svc-c1", m.SVC, 0.879),
    published("mlp", m.MLP, 0.871),
]

# Each name is also a pytest marker.
GROUPS = {
    "goals": GOALS,
    "small": SMALL,
    "shapes": SHAPES,
    "real": REAL,
    "untuned": UNTUNED,
    "ctrlc": CTRL_C,
    "published": PUBLISHED,
}


def own_jobs(data: Source) -> list[Job]:
    """Every model on a user's table."""
    return [
        kind(name, fit_predict if name == "knn" else fit)(f"own-{name}", data=data)
        for name in m.MODELS
    ]
