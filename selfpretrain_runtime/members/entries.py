"""A small sparse matrix, so that the linear members need no SciPy to predict."""

from dataclasses import dataclass, replace

import numpy as np


@dataclass
class Entries:
    """A matrix in coordinate (COO) form: the row, the column and the value of each cell that is not zero."""

    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    height: int
    width: int

    @classmethod
    def of_dense(cls, matrix: np.ndarray) -> "Entries":
        rows, columns = np.nonzero(matrix)
        return cls(rows, columns, matrix[rows, columns], *matrix.shape)

    @classmethod
    def side_by_side(cls, blocks: list["Entries"]) -> "Entries":
        """Concatenate matrices along their columns."""
        starts = np.cumsum([0, *(block.width for block in blocks)]).tolist()
        rows = np.concatenate([block.rows for block in blocks])
        columns = np.concatenate([block.columns + start for block, start in zip(blocks, starts, strict=False)])
        return cls(rows, columns, np.concatenate([block.values for block in blocks]), blocks[0].height, starts[-1])

    def holding(self, values: np.ndarray) -> "Entries":
        """Return a matrix with other values in the same cells."""
        return replace(self, values=values)

    def where(self, is_kept: np.ndarray) -> "Entries":
        """Return the matrix with only the cells that a mask keeps."""
        return Entries(self.rows[is_kept], self.columns[is_kept], self.values[is_kept], self.height, self.width)

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Sum `values`, which has one number for each cell, by row."""
        return np.bincount(self.rows, values, self.height)

    def times(self, weights: np.ndarray) -> np.ndarray:
        """Multiply by a dense matrix."""
        order = np.argsort(self.rows, kind="stable")
        columns, values = self.columns[order], self.values[order].astype(float)
        ends = np.bincount(self.rows, minlength=self.height).cumsum().tolist()
        spans = map(slice, [0, *ends], ends)
        return np.array([values[span] @ weights[columns[span]] for span in spans], np.float32)
