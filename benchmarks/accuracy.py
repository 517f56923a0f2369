"""Naive Bayes' accuracy beside scikit-learn's, on the same ten stratified folds."""

import numpy as np
import pandas as pd
from harness import data
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.naive_bayes import CategoricalNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

from bayesfold.learning import Kind, fit_naive_bayes

FOLDS = StratifiedKFold(10, shuffle=True, random_state=0)


def accuracies(path, kind):
    frame = pd.read_csv(path, dtype=str, na_values="?")
    features, labels = frame.iloc[:, :-1], frame.iloc[:, -1].to_numpy()
    ours = np.empty(len(frame), object)
    for train, test in FOLDS.split(features, labels):
        model = fit_naive_bayes(features.iloc[train], labels[train], kinds=kind)
        ours[test] = model.predict_rows(features.iloc[test]).modes()
    if kind is Kind.WORDS:
        inputs, peer = features["text"], make_pipeline(CountVectorizer(), MultinomialNB())
    else:  # scikit-learn takes a missing cell as one more category
        inputs = OrdinalEncoder().fit_transform(features.fillna("?"))
        peer = CategoricalNB(min_categories=inputs.max(axis=0).astype(int) + 1)
    return (ours == labels).mean(), (
        cross_val_predict(peer, inputs, labels, cv=FOLDS) == labels
    ).mean()


if __name__ == "__main__" and (folder := data("tables")):
    print("| Data | bayesfold | scikit-learn |\n|---|---|---|")
    for name in ("breast_cancer_ljubljana", "house_votes_84", "mushroom", "sms_spam"):
        kind = Kind.WORDS if name == "sms_spam" else Kind.CATEGORY
        print("| `{}` | {:.1%} | {:.1%} |".format(name, *accuracies(folder / f"{name}.csv", kind)))
