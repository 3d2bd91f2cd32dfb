"""Train and score a perceptron, kNN and a decision tree on the Palmer penguins."""

import numpy as np

import fastclf
from fastclf import DecisionTreeClassifier, KNeighborsClassifier, Perceptron
from fastclf.datasets import load_penguins
from fastclf.metrics import accuracy_score, confusion_matrix

fastclf.show_config()

columns, species = load_penguins(numeric=True)
X = np.column_stack(list(columns.values()))
test = np.arange(len(X)) % 4 == 0
# Grams would drown millimetres in a distance, and no model rescales behind your back.
X = (X - X[~test].mean(axis=0)) / X[~test].std(axis=0)

for model in Perceptron(), KNeighborsClassifier(), DecisionTreeClassifier(random_state=0):
    predicted = model.fit(X[~test], species[~test]).predict(X[test])
    print(f"\n{model}: accuracy {accuracy_score(species[test], predicted):.3f}")
    print(confusion_matrix(species[test], predicted))
