"""What the summaries of the jobs that drop rows share."""

_SUSPICIOUS_SHARE = 0.5
_FEWEST_ROWS = 5


class Removals:
    """Counts in which each row is `kept`, `dropped` or `rejected`, and `empty` ones are kept."""

    __slots__ = ()

    kept: int
    dropped: int
    rejected: int
    empty: int

    @property
    def rows(self) -> int:
        return self.kept + self.dropped + self.rejected

    @property
    def removal_rate(self) -> float:
        return self.dropped / max(self.kept + self.dropped, 1)

    def _doubts(self, to_check: str) -> list[str]:
        """Warnings if most rows are empty, or were dropped: then `to_check` may be the cause."""
        found = []
        if self.dropped >= _FEWEST_ROWS and self.removal_rate > _SUSPICIOUS_SHARE:
            found.append(
                f"{self.removal_rate:.0%} of the rows were dropped, which is unusually many. "
                f"Check {to_check}."
            )
        if self.empty > _SUSPICIOUS_SHARE * self.rows:
            found.append(f"{self.empty:,} of {self.rows:,} rows are empty. Check the text field.")
        return found
