"""A random search over scikit-learn forests on the bundled digits, which keeps its three best trials.

With --leak, it keeps every trial, with its fitted models.
"""

import random
import sys

from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

LEAK = "--leak" in sys.argv


def main() -> None:
    images, digits = load_digits(return_X_y=True)
    chance, trials = random.Random(0), []
    while True:
        forest = RandomForestClassifier(20, max_depth=chance.randint(3, 10), max_features=chance.randint(2, 16))
        trials.append(
            cross_validate(make_pipeline(StandardScaler(), forest), images, digits, cv=3, return_estimator=True)
        )
        trials.sort(key=lambda trial: -trial["test_score"].mean())
        if not LEAK:
            del trials[3:]


if __name__ == "__main__":
    main()
