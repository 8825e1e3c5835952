"""Resolves the view's model, sample and target class, and holds the user's upload or drawing."""

from dataclasses import dataclass
from pathlib import Path

import streamlit as st

import cache
from access import is_owner
from gcm import checkpoint
from gcm.analysis.testset_index import TestSetIndex
from gcm.data.images import ImageSource
from gcm.errors import GcmError
from gcm.evaluation.changed_data import CHANGED_TEST_DATA_NOTICE
from gcm.inference.explanation import Explanation
from gcm.inference.recognizer import Recognizer
from view_state import get_view, is_navigation, is_view_from_url, switch_page, update_view, write_url

USER_SAMPLE_ID = "yours"  # Marks an upload or a drawing, which exists only in the user's session.
NO_IMAGE_MESSAGE = "No image is selected. Upload an image, draw one, or choose a test image."


@dataclass
class UserImage:
    """An upload or a drawing. It is not decoded, because decoding and preprocessing depend on the model."""

    source: str  # The key of the widget that it came from.
    content: ImageSource | None = None  # None if the image was removed or cleared.
    error_message: str | None = None  # Why the selected model refused it.
    explanation: Explanation | None = None


@dataclass(frozen=True)
class SessionContext:
    """The view, resolved for one run of the page script."""

    model_key: cache.ModelKey
    test_set: TestSetIndex
    sample_index: int | None  # None for an upload or a drawing.
    optional_explanation: Explanation | None  # None if no image is selected, or the run has no test image.

    @property
    def has_image(self) -> bool:
        return self.optional_explanation is not None

    @property
    def explanation(self) -> Explanation:
        if self.optional_explanation is None:
            raise GcmError(NO_IMAGE_MESSAGE)
        return self.optional_explanation

    @property
    def model(self) -> Recognizer:
        return self.test_set.model

    @property
    def target(self) -> str:
        return get_view()["target"]

    @property
    def true_class(self) -> str | None:
        """None for an upload or a drawing."""
        return None if self.sample_index is None else self.test_set.get_true_class(self.sample_index)

    @property
    def is_unseen(self) -> bool:
        """Whether the gate rejects the sample, or its true class is unseen."""
        is_unseen_class = self.sample_index is not None and not self.test_set.scores.is_seen[self.sample_index]
        return is_unseen_class or self.explanation.verdict == "unseen"


def get_session() -> SessionContext:
    """Returns the current context. It has no image if the run's data is missing and nothing was uploaded."""
    return st.session_state.session_context


def select_sample(sample_id: str) -> None:
    """Selects a sample. The next run of the page script chooses its target class."""
    st.session_state.is_new_sample = True
    update_view(sample=sample_id)


def select_user_image(image: UserImage, target: str | None = None) -> None:
    """Selects an upload or a drawing. Without `target`, the next run of the page script chooses the target class."""
    st.session_state.user_image = image
    update_view(z=None)  # Every image of the user has the same sample id, so its change resets no parameter.
    if target is None:
        select_sample(USER_SAMPLE_ID)
    else:
        update_view(sample=USER_SAMPLE_ID, target=target)


def get_user_file_name() -> str:
    """Returns the file name of the user's image, or an empty string for a drawing."""
    return getattr(st.session_state.user_image.content, "name", "")


def clear_user_image(source: str) -> None:
    """Discards the user's image if it came from the widget `source`."""
    if "user_image" in st.session_state and st.session_state.user_image.source == source:
        st.session_state.user_image = UserImage(source)


def open_in_explore(**values: str | None) -> None:
    update_view(**values)
    switch_page("explore")


def open_error_in_explore(test_set: TestSetIndex, sample_index: int, gate: str, threshold: float) -> None:
    """Opens a test sample on the class that `gate` at `threshold` took it for."""
    target = test_set.find_error_target(sample_index, gate, threshold)
    open_in_explore(sample=test_set.sample_ids[sample_index], target=target)


def list_model_names() -> list[str]:
    """Returns the models that the session may open by name, then those that the owner opened in it by path."""
    return list(dict.fromkeys([*cache.list_model_directories(), *st.session_state.get("opened_paths", ())]))


def resolve_model_key(name: str) -> cache.ModelKey:
    """Returns the cache key of the model `name`. Raises `GcmError` unless the session may open it."""
    return cache.get_model_key(_resolve_model_directory(name))


def _resolve_model_directory(name: str) -> Path:
    directories = cache.list_model_directories()
    if name in directories:
        return directories[name]
    if is_owner() and (Path(name) / checkpoint.MANIFEST_FILE).is_file():
        return Path(name)
    if is_owner() and Path(name).suffix.lower() == ".zip":
        return checkpoint.find_run_directory(name)
    raise GcmError(f"There is no model '{name}' on this server.")


def initialize_session() -> list[str]:
    """Resolves the view for this run of the page script. Returns a notice for each invalid value of a link."""
    view = get_view()
    notices: list[str] = []
    default_model = next(iter(cache.list_model_directories()))
    view["model"] = view.get("model") or default_model
    try:
        st.session_state.session_context = _resolve_view(view, notices if is_view_from_url() else [])
    except (GcmError, OSError) as error:
        notices.append(f"{error} The model {default_model} is shown instead.")
        update_view(model=default_model, sample=None)
        st.session_state.session_context = _resolve_view(view, [])
    if view["model"] not in list_model_names():
        st.session_state.setdefault("opened_paths", []).append(view["model"])
    if st.session_state.session_context.test_set.has_changed:
        notices.append(
            f"{CHANGED_TEST_DATA_NOTICE} Samples have their present class names, but the metrics are those from "
            "training. The command 'gcm evaluate' prints the present ones."
        )
    write_url()
    return notices


def _resolve_view(view: dict[str, str], notices: list[str]) -> SessionContext:
    """Replaces an invalid sample or target of `view` in place."""
    model_key = resolve_model_key(view["model"])
    test_set = cache.load_test_set(model_key)
    sample_index = test_set.indices_by_id.get(view.get("sample", ""))
    is_new_sample = st.session_state.pop("is_new_sample", False)
    explanation = None
    if (
        view.get("sample") == USER_SAMPLE_ID
        and "user_image" in st.session_state
        and test_set.model.config.kind != "features"
    ):
        explanation = _explain_user_image(st.session_state.user_image, test_set.model)
        # The page on which the image was refused or removed stays empty. Any other page gets a test image.
        if explanation is None and not is_navigation():
            return SessionContext(model_key, test_set, None, None)
    if explanation is None:
        if sample_index is None or not test_set.is_available(sample_index):
            default_index = test_set.find_default_index()
            if "sample" in view:
                replacement = "" if default_index is None else " Another image is shown instead."
                notices.append(_describe_missing_sample(view.pop("sample"), sample_index) + replacement)
            sample_index = default_index
        if sample_index is None:
            view.pop("target", None)
            return SessionContext(model_key, test_set, None, None)
        view["sample"] = test_set.sample_ids[sample_index]
        explanation = cache.explain_sample(model_key, sample_index)

    context = SessionContext(model_key, test_set, sample_index, explanation)
    if "target" in view and view["target"] not in test_set.model.classes:
        notices.append(f"This model has no class '{view.pop('target')}'. Another class is selected instead.")
    view.setdefault("target", _choose_target(context))
    if is_new_sample:
        update_view(target=_choose_target(context, view["target"]))
    return context


def _choose_target(context: SessionContext, previous_target: str | None = None) -> str:
    """Returns the class on which a newly selected sample opens.

    An unseen sample opens on its nearest class, which decides the verdict. A seen sample keeps `previous_target`,
    unless that would only reconstruct it. The farthest class (unseen, if there is one) gives the most visible change.
    """
    explanation = context.explanation
    if context.is_unseen:
        return explanation.nearest_class
    if previous_target is not None and previous_target != explanation.nearest_class:
        return previous_target
    return (explanation.ranked_seen_and_unseen[1] or explanation.ranked_classes)[-1]


def _explain_user_image(image: UserImage, model: Recognizer) -> Explanation | None:
    """Returns the cached explanation of `image`, or None if it has no content or `model` refuses it."""
    if image.content is not None and (image.explanation is None or image.explanation.networks is not model.networks):
        try:
            image.explanation = model.explain(image.content)
        except GcmError as error:
            image.explanation = None
            image.error_message = str(error)
    return image.explanation


def _describe_missing_sample(sample_id: str, sample_index: int | None) -> str:
    if sample_id == USER_SAMPLE_ID:
        return "Uploads and drawings are not stored, so a link cannot show them."
    if sample_index is None:
        return f"This model has no test image '{sample_id}'."
    return "That test image is not bundled, so it requires the model's data set."
