"""The view: every choice that determines what the pages show, as URL parameters with string values.

The session holds the view. It is read from the URL when the session starts and on Back or Forward, and written to the
URL after each action. Widgets and exports read it; only `update_view` changes it.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypedDict, TypeVar

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from components.custom_component import register_component
from components.text import catch_gcm_errors, escape_markdown

P = ParamSpec("P")
T = TypeVar("T")

PARSE_ERRORS = (KeyError, ValueError, OverflowError)
# Each parameter, in URL order -> the parameters whose change resets it to its default.
PARAMETER_DEPENDENCIES: dict[str, tuple[str, ...]] = {
    "model": (),
    "sample": (),
    "target": (),
    # The sample picker.
    "source": (),
    "show": (),
    "class": ("model",),
    "page": ("model", "show", "class"),
    # Explore.
    "boldness": (),
    "from": ("model", "sample"),
    "to": ("model", "sample"),
    "blend": (),
    "style": ("model", "sample"),
    "attributes": ("model", "target"),
    "z": ("model", "sample"),
    "panel": (),
    # The lesson.
    "step": (),
    # Gate.
    "gate": (),
    "threshold": ("model", "gate"),
    "accept_rate": ("model",),
    "cell": ("model", "gate"),
    "cell_page": ("model", "gate", "cell", "threshold", "accept_rate"),
    "gune_training": (),
    "gune_epoch": ("model", "gune_training"),
    # Embeddings.
    "color": (),
    "map": (),
    "space": (),
    "layers": (),
    "tool": (),
    "points": ("model",),
    "points_page": ("model", "points", "layers"),
    # Heatmaps.
    "method": (),
    "evidence": ("model",),
    "opacity": (),
    "grid": (),
    "images": ("model",),
    "explains": (),
    "scale": (),
    # Triage.
    "batch": (),
    "results": (),
    "verdict": ("batch",),
    "label": ("model", "batch"),
    "group": ("model", "batch"),
    "tag": ("batch",),
    "results_page": ("model", "batch", "results", "verdict", "label", "group", "tag"),
    # Train.
    "left": (),
    "right": (),
    # Method.
    "section": (),
    "figure": (),
    "seen_class": ("model",),
    "unseen_class": ("model",),
}

_history_script = register_component(Path(__file__).with_suffix(".js"))


class WidgetBinding(TypedDict):
    """The keyword arguments that connect a widget to a parameter."""

    key: str
    on_change: Callable[[], None]


def load_view() -> None:
    """Reads the view from the URL if the session is new or the user went Back or Forward. Call it once per full run."""
    context = get_script_run_ctx()
    assert context is not None
    state = st.session_state
    state.is_first_run = "view" not in state
    state.is_view_from_url = state.is_first_run or context.is_history_navigation
    state.is_page_changed = state.get("page_script_hash") != context.page_script_hash
    state.page_script_hash = context.page_script_hash
    view = state.setdefault("view", {})
    if state.is_view_from_url:
        view.clear()
        view.update({name: value for name, value in st.query_params.items() if name in PARAMETER_DEPENDENCIES})


def get_view() -> dict[str, str]:
    """Returns the session's view. It is always the same object, so code outside the page script can hold it."""
    return st.session_state.view


def is_view_from_url() -> bool:
    """Returns whether this run read the view from the URL. Only then is an invalid value worth a notice."""
    return st.session_state.is_view_from_url


def is_navigation() -> bool:
    """Returns whether this run read the view from the URL or opened another page."""
    return is_view_from_url() or st.session_state.is_page_changed


def update_view(**values: str | None) -> None:
    """Applies a user's action: sets each parameter, or resets it if its value is None, and resets its dependents."""
    view = get_view()
    changed_names = {name for name, value in values.items() if view.get(name) != value}
    dependents = [name for name, sources in PARAMETER_DEPENDENCIES.items() if changed_names.intersection(sources)]
    for name, value in (dict.fromkeys(dependents) | values).items():
        if value is None:
            view.pop(name, None)
        else:
            view[name] = value


def write_url() -> None:
    """Writes the view to the URL. The first run leaves that to `show_history_script`, which adds no history entry."""
    other_parameters = {name: value for name, value in st.query_params.items() if name not in PARAMETER_DEPENDENCIES}
    parameters = other_parameters | dict(_list_parameters())
    if not st.session_state.is_first_run and parameters != st.query_params.to_dict():
        st.query_params.from_dict(parameters)


def switch_page(page_name: str) -> None:
    """Opens `views/<page_name>.py`. The query is kept, so that the current page's history entry does not change."""
    st.switch_page(f"views/{page_name}.py", query_params=st.query_params.to_dict())


def show_history_script() -> None:
    """Mounts the invisible script that completes the first URL and keeps one history entry per action."""
    _history_script(key="history_script", data={"parameters": tuple(_list_parameters())})


def create_view_fragment(function: Callable[P, None]) -> Callable[P, None]:
    """Decorator like `st.fragment`, for a function with widgets that change the view."""

    @wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> None:
        context = get_script_run_ctx()
        if context is not None and context.fragment_ids_this_run:
            st.session_state.update(is_first_run=False, is_view_from_url=False)
            write_url()
        function(*args, **kwargs)

    return st.fragment(catch_gcm_errors(wrapper))


def read_parameter(name: str, default: T, parse: Callable[[str], T]) -> T:
    """Returns the parsed parameter. If `parse` raises one of `PARSE_ERRORS`, resets it to `default`."""
    view = get_view()
    if name not in view:
        return default
    try:
        return parse(view[name])
    except PARSE_ERRORS:
        invalid_value = view.pop(name)
    if is_view_from_url():
        st.warning(
            escape_markdown(f"The link's {name} '{invalid_value}' does not exist here. The default is shown instead."),
            icon=":material/link_off:",
        )
    write_url()
    return default


def bind_parameter(
    name: str, default: T, parse: Callable[[str], T], serialize: Callable[[T], str], key: str | None = None
) -> WidgetBinding:
    """Sets the widget `key` (by default `name`) to parameter `name`. The default value is omitted from the URL."""
    widget_key = key or name
    st.session_state[widget_key] = read_parameter(name, default, parse)

    def handle_change() -> None:
        value = st.session_state[widget_key]
        update_view(**{name: None if value == default else serialize(value)})

    return {"key": widget_key, "on_change": handle_change}


def bind_choice(name: str, options: Iterable[T], default: T, key: str | None = None) -> WidgetBinding:
    """Binds a widget that selects one of `options`. If that is a mapping, its values are the labels in the URL."""
    labels = _get_labels(options)
    return bind_parameter(name, default, _invert(labels).__getitem__, labels.__getitem__, key)


def bind_choices(name: str, options: Iterable[T], default: list[T], max_count: int | None = None) -> WidgetBinding:
    """Binds a widget that selects up to `max_count` of `options`. The URL has their labels, separated by periods."""
    labels = _get_labels(options)
    options_by_label = _invert(labels)
    return bind_parameter(
        name,
        default,
        lambda text: [options_by_label[label] for label in dict.fromkeys(text.split(".")) if label][:max_count],
        lambda values: ".".join(labels[value] for value in values),
    )


def _get_labels(options: Iterable[Any]) -> Mapping[Any, str]:
    return options if isinstance(options, Mapping) else {option: str(option) for option in options}


def _invert(labels: Mapping[T, str]) -> dict[str, T]:
    return {label: option for option, label in labels.items()}


def _list_parameters() -> list[tuple[str, str]]:
    view = get_view()
    return [(name, view[name]) for name in PARAMETER_DEPENDENCIES if name in view]
