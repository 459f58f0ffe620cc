"""One self-contained HTML page."""

import io
import os
import platform
import re
import warnings
from collections.abc import Callable, Mapping, Set
from dataclasses import replace
from importlib.metadata import version

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dagbai.diagnostics.agreement import AGREEMENT_LEVEL
from dagbai.exceptions import GraphError, SettingError
from dagbai.parsing.files import write_file
from dagbai.plotting.pilot import FIGURE_SIZE
from dagbai.reporting import assumed_text, formatting, study_text, tables, text, two_phase_text
from dagbai.reporting.paths import validate_report_path
from dagbai.results.estimate import Estimate
from dagbai.results.pilot import Status
from dagbai.results.plan import Plan
from dagbai.results.selection import Selection
from dagbai.results.serialization import get_field_values
from dagbai.results.study import Study, StudyProgress
from dagbai.settings import BANDIT_KEYWORDS, CERTIFICATE_KEYWORDS
from dagbai.validation import reject_unknown_keywords

MAX_TABLE_ARMS, MAX_BALANCE_ROWS = 25, 40
_LIBRARIES = ("dagbai", "numpy", "pandas", "networkx", "scikit-learn")
_STYLE = {"svg.fonttype": "none", "font.family": "sans-serif", "font.size": 10.5}


@reject_unknown_keywords
def write_report(
    result: Selection | Plan | Status | Estimate, path: str | os.PathLike[str]
) -> None:
    """Write a result as a self-contained HTML page, which contains no subject-level data.

    Parameters
    ----------
    result : Selection, Plan, Status or Estimate
        The result of `select`, `plan`, `Pilot.status`, `estimate` or `run_study`.
    path : str or path-like
        The file to write. It must end in .html or .htm, and its directory must exist.

    Raises
    ------
    SettingError
        If `path` or the type of `result` is invalid, or a `Status` has no `selection` yet.
    """
    validate_report_path(path)
    if not isinstance(result, Selection | Plan | Status | Estimate):
        raise SettingError(
            f"result must be a Selection, a Plan, a Status or an Estimate; got {result!r}."
        )
    if isinstance(result, Status) and result.study:
        page = _render_estimate(result.estimate) if result.estimate else _render_progress(result)
    else:
        page = (
            _render_estimate(result) if isinstance(result, Estimate) else _render_selection(result)
        )
    write_file(path, page.encode())


def _render_estimate(result: Estimate) -> str:
    plots: dict[str, Callable[[Axes], Axes]] = {}
    if result.balance:
        plots["balance"] = result.plot_balance
    if result.curves:
        plots["survival"] = result.plot_survival
    if result.record.overlap:
        plots["overlap"] = result.plot_overlap
    settings = _collect_settings(result) | {"level": result.level, "repeats": result.record.repeats}
    study = result if isinstance(result, Study) else None
    if study:
        plots |= {"precision": study.plot_precision, "purchases": study.plot_purchases}
    if not result.record.is_selected:
        settings = {name: value for name, value in settings.items() if name not in BANDIT_KEYWORDS}
    balance = tables.build_balance_table(result, MAX_BALANCE_ROWS)
    return _render_page("estimate.html", result, plots, settings, balance=balance, study=study)


def _render_progress(status: Status) -> str:
    progress = status.study
    assert progress is not None
    plots = {"precision": progress.plot_precision, "purchases": progress.plot_purchases}
    return _render_page("study.html", progress, plots, _collect_settings(progress), status=status)


def _render_selection(result: Selection | Plan | Status) -> str:
    selection = result if isinstance(result, Selection) else result.selection
    if selection is None:
        raise SettingError("Cannot write a report: the pilot has no leader yet. Add more rows.")
    plan = result if isinstance(result, Plan) else None
    status = result if isinstance(result, Status) else None
    plots = {
        "costs": selection.plot_costs,
        "race": selection.plot_race,
        "spending": selection.plot_spending,
        "precision": (plan or selection).plot_precision,
        "overlap": selection.plot_overlap,
    }
    settings = _collect_settings(selection)
    settings["extra_arms"] = [arm.estimator for arm in selection.arms if arm.is_custom]
    template_name, plots = "selection.html", plots if selection.rows else {}
    if plan:
        if not plan.has_data:
            template_name, plots = "assumed.html", {"precision": plan.plot_precision}
            settings = {k: v for k, v in settings.items() if k not in BANDIT_KEYWORDS}
        if plan.second_phase:
            template_name = "two_phase.html"
            plots = {"fraction": plan.plot_phase2_fraction, "precision": plan.plot_precision}
        plots |= {"sensitivity": plan.plot_sensitivity} if plan.sensitivity else {}
        settings |= {"phases": plan.phases, "cluster_cost": plan.cluster_cost}
        settings |= {"pilot_budget": settings.get("budget")} | get_field_values(plan.goal)
    return _render_page(
        template_name,
        replace(selection, best=plan.best) if plan and plan.second_phase else selection,
        plots,
        settings,
        plan=plan,
        status=status,
        arms=tables.build_arms_table(selection, MAX_TABLE_ARMS),
        agreement_level=AGREEMENT_LEVEL,
    )


def _render_page(
    template_name: str,
    result: Selection | Estimate | StudyProgress,
    plots: Mapping[str, Callable[[Axes], Axes]],
    settings: Mapping[str, object],
    **context: object,
) -> str:
    environment = Environment(
        loader=PackageLoader("dagbai.reporting", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    return environment.get_template(template_name).render(
        result=result,
        dag=result.record.dag,
        graph=_render_graph(result),
        plots={name: _render_plot(plot, name) for name, plot in plots.items()},
        settings=_format_settings(settings),
        versions={"Python": platform.python_version()}
        | {name: version(name) for name in _LIBRARIES},
        formatting=formatting,
        text=text,
        assumed_text=assumed_text,
        study_text=study_text,
        two_phase_text=two_phase_text,
        tables=tables,
        **context,
    )


def _render_plot(plot: Callable[[Axes], Axes], name: str) -> Markup:
    """Render `plot` as inline SVG. The browser renders text, so missing glyphs are ignored."""
    with style.context(["default", _STYLE | {"svg.hashsalt": name}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure, svg = Figure(figsize=FIGURE_SIZE, layout="constrained"), io.StringIO()
        plot(figure.add_subplot())
        figure.savefig(
            svg, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"])
        )
    markup = re.sub(r'<g id="[^"]*"', "<g", svg.getvalue())  # group IDs repeat across figures
    return Markup(markup[markup.index("<svg") :])


def _render_graph(result: Selection | Estimate | StudyProgress) -> Markup | str:
    """Render the graph as inline SVG, or return the error message if it is too large."""
    try:
        return Markup(result.draw().svg)
    except GraphError as error:
        return str(error)


def _collect_settings(result: Selection | Estimate | StudyProgress) -> dict[str, object]:
    """Return the options by name. `query` is omitted: it may identify subjects."""
    dag, settings = result.record.dag, result.record.settings
    values = get_field_values(
        settings, "query", "parser_version", "goal", "unavailable_nodes", "assumptions"
    )
    if settings.goal:
        values = {name: value for name, value in values.items() if name not in CERTIFICATE_KEYWORDS}
        values |= get_field_values(settings.goal)
    values["extra_arms"] = [arm.name for arm in settings.extra_arms]
    return values | {"treatment": dag.treatment, "outcome": dag.outcome}


def _format_settings(values: Mapping[str, object]) -> dict[str, str]:
    """Format the options that are set."""
    formatted = {
        name: _format_setting(value)
        for name, value in values.items()
        if value is not None and value is not False
    }
    return {name: value for name, value in formatted.items() if value}


def _format_setting(value: object) -> str:
    """Format `value`, preserving a sequence's order, which determines a contrast's sign."""
    value = sorted(value) if isinstance(value, Set) else value
    return ", ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
