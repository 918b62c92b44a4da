"""Figures from runs: metrics, grids, the pointing game, calibration and reports."""
