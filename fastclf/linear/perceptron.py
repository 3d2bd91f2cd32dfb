"""Rosenblatt's perceptron."""

from dataclasses import dataclass

from fastclf.linear.descent import LOSSES, SCHEDULES
from fastclf.linear.online import OnlineClassifier


@dataclass(eq=False, repr=False, kw_only=True)
class Perceptron(OnlineClassifier):
    """Adds `eta0 * y * x` to the weights whenever `y * (w @ x + b) <= 0`.

    Takes scikit-learn's parameters, and also `average` and `batch_size` as in `SGDClassifier`.
    Training ends at an epoch without mistakes. It also ends when the loss has stopped falling by
    `tol` and the updates so far prove that no hyperplane separates the rows with a fair margin.

    Attributes:
        coef_, intercept_: A row per class, or one row for two classes.
        converged_: Whether the last epoch was free of mistakes.
        mistakes_, loss_curve_: Mistakes and mean loss in each epoch, added over the classes.
        n_iter_: The epochs of the last call.
        t_: One more than the steps taken.
    """

    def _steps(self) -> dict[str, float]:
        return {
            "loss": LOSSES.index("perceptron"),
            "epsilon": 0,
            "schedule": SCHEDULES.index("constant"),
            "eta0": self.eta0,
            "power_t": 0,
        }
