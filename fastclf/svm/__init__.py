"""Support vector machines with kernels."""

from fastclf.svm.classifier import SVC

__all__ = ["SVC"]
