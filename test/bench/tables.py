"""What the benchmarks print: Markdown tables of figures with their spread."""

from dataclasses import dataclass


@dataclass
class Figure:
    value: float
    least: float
    most: float

    def __format__(self, spec):
        return f"{self.value:{spec}} [{self.least:{spec}}, {self.most:{spec}}]"


def print_table(heads, rows):
    print("\n| " + " | ".join(heads) + " |\n" + "|---" * len(heads) + "|")
    for row in rows:
        print("| " + " | ".join(row) + " |")
