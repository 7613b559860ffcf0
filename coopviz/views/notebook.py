"""Display in notebooks. `import coopviz` loads this file, so Plotly and IPython are imported only when they draw."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from coopviz.model.report import Drawable, Report

if TYPE_CHECKING:
    from coopviz.views.page import Page

PLOTLY = "application/vnd.plotly.v1+json"


def attach() -> None:
    """Make every layout, kernel and result draw itself when it is left last in a cell, and give reports Markdown."""
    for name, method in {"_ipython_display_": _display, "_repr_mimebundle_": _bundle}.items():
        setattr(Drawable, name, method)
    Report.to_markdown = to_markdown  # type: ignore[attr-defined]


def to_markdown(report: Report) -> str:
    """The verdict, findings and witnesses as Markdown, for a bug report."""
    from coopviz.views import records

    return records.to_markdown(report)


def show(page: Page, theme: str, text: str) -> None:
    from IPython.display import display

    for output in outputs(page, theme, text):
        display(output, raw=True)


def outputs(page: Page, theme: str, text: str) -> list[dict[str, Any]]:
    """A page as notebook outputs. Each figure is an output of Plotly's own type, which shows even without scripts."""
    import plotly.graph_objects as go

    from coopviz.views.page import Page, assets, figure_of, header, render, wrapper

    bundles: list[dict[str, Any]] = []
    markup = assets(page)
    for part in page.walk(folded=False):
        if isinstance(part, Page):
            markup += header(part) if part.title else ""
        elif not isinstance(part, go.Figure):
            markup += render(part, theme)
        if (figure := figure_of(part)) is not None:
            bundles += [{"text/html": wrapper(markup, theme)}] * bool(markup) + [_figure(figure, theme)]
            markup = ""
    bundles += [{"text/html": wrapper(markup, theme)}] * bool(markup)
    if len(bundles) == 1 and any(isinstance(part, go.Figure) for part in page.walk()):
        bundles.append(plotly_loader())
    bundles[0]["text/plain"] = text
    return bundles


def plotly_loader() -> dict[str, Any]:
    """An empty figure. Figures inside HTML borrow JupyterLab's plotly.js, which it loads only for such an output."""
    from coopviz.views.theme import blank

    return _figure(blank(10, xaxis={"visible": False}, yaxis={"visible": False}), "auto")


def _figure(figure: Any, theme: str) -> dict[str, Any]:
    import json

    from coopviz.views.page import CONFIG, themed

    return {PLOTLY: json.loads(themed(figure, theme).to_json(validate=False, remove_uids=False)) | {"config": CONFIG}}


def _display(thing: Drawable) -> None:
    from coopviz.views.plot import page

    show(page(thing), "auto", repr(thing))


def _bundle(thing: Drawable, include: Any = None, exclude: Any = None) -> dict[str, Any]:
    """For front ends that take a single output: the first figure, headed by the verdict."""
    from coopviz.views.page import header, wrapper
    from coopviz.views.plot import page, stills

    drawn = page(thing)
    text = {"text/plain": repr(thing), "text/html": wrapper(header(drawn), "auto")}
    return text | _figure(stills(drawn, "auto")[0], "auto")
