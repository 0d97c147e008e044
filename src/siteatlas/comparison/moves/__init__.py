"""Detect where removed pages moved."""

from siteatlas.comparison.moves.finder import find_moves
from siteatlas.comparison.moves.result import MovePattern, Moves

__all__ = ["MovePattern", "Moves", "find_moves"]
