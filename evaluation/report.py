"""Renders an evaluation as one self-contained HTML file."""

import base64
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from html import escape

from matplotlib.figure import Figure

from .metrics import ResultRow

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 76rem; margin: 2rem auto; padding: 0 1rem }
img { max-width: 100% } .table { overflow-x: auto } table { border-collapse: collapse; font-size: 14px }
th, td { padding: .3rem .6rem; border-bottom: 1px solid #d8dde4; text-align: left; white-space: nowrap }
td { font-variant-numeric: tabular-nums }
"""
_HIGHLIGHTED_METHODS = ("unbait", "CR")
_HIGHLIGHT_COLOR, _BASELINE_COLOR = "#0b6bcb", "#9aa5b1"

CellFormatter = Callable[[object], str]


@dataclass(frozen=True)
class ReportSection:
    title: str
    note: str
    rows: Sequence[ResultRow]
    plotted_column: str
    """Plotted for each method, with `lower` and `upper` as its interval if the rows have them."""


def render_html(source_name: str, sections: Sequence[ReportSection], format_cell: CellFormatter) -> str:
    """Return the report on the log `source_name`. `format_cell` converts a table value to plain text."""
    body = "".join(
        f"<h2>{escape(section.title)}</h2><p>{escape(section.note)}</p>"
        + (_render_plot(section) + _render_table(section.rows, format_cell) if section.rows else "")
        for section in sections
    )
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>unbait: {escape(source_name)}</title><style>{_STYLE}</style>"
        f"<h1>Ranking methods on {escape(source_name)}</h1>{body}</html>\n"
    )


def _render_table(rows: Sequence[ResultRow], format_cell: CellFormatter) -> str:
    columns = list(dict.fromkeys(column for row in rows for column in row))
    header = "".join(f"<th>{escape(column)}</th>" for column in columns)
    row_cells = (
        "".join(f"<td>{escape(format_cell(row.get(name)))}</td>" for name in columns) for row in rows
    )
    body = "".join(f"<tr>{cells}</tr>" for cells in row_cells)
    return f'<div class="table"><table><tr>{header}</tr>{body}</table></div>'


def _render_plot(section: ReportSection) -> str:
    column = section.plotted_column
    rows = [row for row in section.rows if column in row]
    figure = Figure(figsize=(8, 0.8 + 0.35 * len(rows)), layout="constrained")
    axes, labels = figure.subplots(), []
    for index, row in enumerate(rows):
        value, is_reliable = row[column], row.get("reliable", True)
        color = _HIGHLIGHT_COLOR if row["method"] in _HIGHLIGHTED_METHODS else _BASELINE_COLOR
        interval = [row["lower"], row["upper"]] if "lower" in row else [value, value]
        axes.plot(interval, [index, index], color=color)
        axes.plot(value, index, "o", color=color, fillstyle="full" if is_reliable else "none")
        labels.append(row["method"] + ("" if is_reliable else " (not reliable)"))
    axes.set_yticks(range(len(rows)), labels)
    axes.set(xlabel=column, ylim=(len(rows) - 0.5, -0.5))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="x", alpha=0.3)
    figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
    data_url = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
    return f'<img alt="{escape(column)} by method, as in the table" src="{data_url}">'
