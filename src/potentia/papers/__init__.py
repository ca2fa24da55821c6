"""The tables of Kamimura's two publications, for a fitted model."""

from potentia.papers.paper_tables import LogisticDraws, accuracy, information, logistic, optimal_step, peaks

__all__ = ["LogisticDraws", "accuracy", "information", "logistic", "optimal_step", "peaks"]
