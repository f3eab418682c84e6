"""Which facts each `type` of `interaction` event produces."""

from dataclasses import dataclass

from unbait.scoring.facts import CLICK, EXPOSURE, SATISFACTION


@dataclass(frozen=True)
class InteractionTypes:
    """The interaction types that count as a click, as a satisfaction, and as its cancellation."""

    clicks: tuple[str, ...] = ("click",)
    satisfactions: tuple[str, ...] = ("like", "save", "share", "purchase", "complete", "dwell")
    cancellations: tuple[str, ...] = ("dislike", "hide")
    dwell_seconds: float = 30.0
    """A shorter `dwell` is only a reading time."""

    def build_fact_table(self) -> dict[str, list[tuple[int, float]]]:
        """By casefolded interaction type, the kind and the amount of each fact that it produces."""
        table: dict[str, list[tuple[int, float]]] = {"impression": [(EXPOSURE, 1)]}
        for type_names, kind_and_amount in (
            (self.clicks, (CLICK, 1)),
            (self.satisfactions, (SATISFACTION, 1)),
            (self.cancellations, (SATISFACTION, -1)),
        ):
            for name in dict.fromkeys(map(str.casefold, type_names)):
                table.setdefault(name, []).append(kind_and_amount)
        return table
