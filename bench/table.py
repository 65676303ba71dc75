"""Results as Markdown, to read in a terminal or paste into the manual."""

from collections.abc import Mapping, Sequence


def show(title: str, rows: Mapping[str, Mapping[str, str]], columns: Sequence[str]) -> None:
    lines = [["", *columns], *([name, *(row.get(each, "-") for each in columns)] for name, row in rows.items())]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    print(f"\n### {title}\n")
    for line in lines:
        print("| " + " | ".join(map(str.ljust, line, widths)) + " |", flush=True)


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"
