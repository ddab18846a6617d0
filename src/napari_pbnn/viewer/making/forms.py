"""The magicgui controls. Each stands for an argument or a flag of `napari-pbnn bayesianize`."""

import os
from pathlib import Path
from typing import Any

from magicgui.widgets import CheckBox, Container, SpinBox, Widget
from qtpy.QtWidgets import QFileDialog, QLabel

from napari_pbnn.training.recipes import PRIOR_SIGMA
from napari_pbnn.viewer.making.controller import MakingController
from napari_pbnn.viewer.making.state import SUFFIX
from napari_pbnn.viewer.widgets.fields import form, list_field, number_field, offer, path_field
from napari_pbnn.viewer.widgets.parts import button, tooltip

_LONGEST_LABEL = "Other weights"
# The controls whose values go into the recipe's fields of the same names.
_AS_THEY_ARE = (
    "norm",
    "over_prior",
    "prior",
    "prior_mean",
    "frozen",
    "delta",
    "kl_weight",
    "learning_rate",
)


class Forms:
    """The controls in groups, for the dock to lay out.

    Attributes
    ----------
    inputs, measuring, fitting, tuning
        Model and cases; how sensitivity is measured; the fit's main choices; its finer ones.
    """

    def __init__(self, controller: MakingController) -> None:
        self._controller, self._state = controller, controller.state
        self.inputs, self.measuring = self._inputs(), self._measuring()
        self.fitting, self.tuning = self._fitting(), self._tuning()
        self._paths = {"model": self.model, "cases": self.cases, "out": self.out}
        for name, edit in self._paths.items():
            edit.line_edit.changed.connect(lambda text, name=name: self._on_path(name, text))
        for control in (*self.measuring, *self.tuning, self.frozen, self.steps, self.unfitted):
            control.changed.connect(self._on_settings)
        self.prior.changed.connect(self._on_prior)
        self.layer.changed.connect(self._on_layer)
        self._state.watch(self._show, "request", "measured", "working")

    def _inputs(self) -> Container:
        self.model = path_field(
            "Model",
            "A deterministic model: a file from napari-pbnn train or napari-pbnn import, or the "
            "folder of a MONAI bundle.",
            "File…",
            filter=f"*{SUFFIX}",
        )
        self.bundle = button(
            "Bundle…", "Choose a MONAI bundle's folder. No code in it is run.", self._ask_bundle
        )
        self.model.native.layout().addWidget(self.bundle)
        self.cases = path_field(
            "Cases",
            "A folder of cases with their truth. Those that the model held out stay out.",
            "Folder…",
            mode="d",
        )
        return _form(self.model, self.cases)

    def _measuring(self) -> Container:
        self.norm = list_field("Norm", "The gradient's norm.", {"L2": "l2", "L1": "l1"})
        self.over_prior = list_field(
            "Gradient",
            "Take the gradient at the trained weights, or average it over draws from the prior "
            "that is chosen below.",
            {"local, at the trained weights": False, "averaged over the prior": True},
        )
        self.slices = SpinBox(
            label="Slices",
            max=10_000,
            step=8,
            tooltip=tooltip("How many to average over. auto: 64, or 16 patches in 3-D."),
        )
        self.slices.native.setSpecialValueText("auto")
        return _form(self.norm, self.over_prior, self.slices)

    def _fitting(self) -> Container:
        self.layer = list_field("Layer", "The layer to make Bayesian.", {"the most sensitive": ""})
        self.prior = list_field(
            "Prior",
            "MOPED's lies about the trained weights. The normal one is the paper's, unless you "
            "give it your own mean and sigma under Fit settings.",
            {"MOPED, about the trained weights": "moped", "normal": "normal"},
        )
        self.frozen = list_field(
            "Other weights",
            "Keep the other layers' weights (the paper's equation 7), or fit them too (8).",
            {"auto: frozen if 3-D or imported": None, "frozen": True, "fitted jointly": False},
        )
        self.steps = SpinBox(
            value=self._state.request.recipe.steps,
            min=1,
            max=1_000_000,
            step=50,
            tooltip=tooltip("Optimiser steps. Raise them and resume to go on with a finished fit."),
        )
        self.unfitted = CheckBox(
            text="No fitting",
            tooltip=tooltip(
                "Save MOPED's start as it is. It needs no truth, but its spread owes nothing to "
                "any data, and every result says so."
            ),
        )
        length = _form(self.steps, self.unfitted, label="Steps", layout="horizontal", labels=False)
        self.out = path_field(
            "Save as",
            "The new model's file. The fit's checkpoint is kept beside it.",
            "File…",
            filter=f"*{SUFFIX}",
            mode="w",
        )
        return _form(self.layer, self.prior, self.frozen, length, self.out)

    def _tuning(self) -> Container:
        recipe = self._state.request.recipe
        self.prior_mean = number_field("Prior mean", "The normal prior's mean.", 0, -1e3, 3)
        self.prior_sigma = number_field(
            "Prior sigma", "The prior's standard deviation.", recipe.sigma_of_prior, 1e-3, 3
        )
        self.delta = number_field(
            "Delta", "Each weight's sigma starts at this share of its size.", recipe.delta, 1e-3, 3
        )
        self.kl_weight = number_field(
            "KL weight",
            "Count this many voxels as one observation. 1 is the untempered posterior.",
            recipe.kl_weight,
            0.1,
            1,
        )
        self.learning_rate = number_field(
            "Learning rate", "Its peak, from which it falls to zero.", recipe.learning_rate, 0, 6
        )
        return _form(
            self.prior_mean, self.prior_sigma, self.delta, self.kl_weight, self.learning_rate
        )

    def _ask_bundle(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self.bundle, "Choose a MONAI bundle"):
            self.model.value = Path(folder)

    def _on_path(self, name: str, text: str) -> None:
        self._controller.choose(**{name: _typed_path(text)})

    def _on_prior(self) -> None:
        with self.prior_sigma.changed.blocked(), self.prior_mean.changed.blocked():
            self.prior_mean.value, self.prior_sigma.value = 0, PRIOR_SIGMA[self.prior.value]
        self._on_settings()

    def _on_layer(self) -> None:
        if self.layer.value:
            self._controller.choose_layer(self.layer.value)

    def _on_settings(self) -> None:
        sigma = self.prior_sigma.value
        self._controller.configure(
            **{name: getattr(self, name).value for name in _AS_THEY_ARE},
            slices=self.slices.value or None,
            prior_sigma=None if sigma == PRIOR_SIGMA[self.prior.value] else sigma,
            steps=0 if self.unfitted.value else self.steps.value,
        )

    def _show(self) -> None:
        state, recipe = self._state, self._state.request.recipe
        for name, edit in self._paths.items():
            if (path := getattr(state.request, name)) != _typed_path(edit.line_edit.value):
                with edit.line_edit.changed.blocked():
                    edit.line_edit.value = str(path or "")
        rows = state.ranking.layers if state.ranking else ()
        choices = [(f"{rank}. {row.layer}", row.layer) for rank, row in enumerate(rows, 1)]
        if rows and len(state.chosen) == 1:
            offer(self.layer, choices, state.chosen[0])
        else:
            offer(self.layer, [(", ".join(state.chosen) or "the most sensitive", ""), *choices], "")
        for group in (self.inputs, self.measuring, self.fitting, self.tuning):
            group.native.setEnabled(not state.working)
        for control in (self.frozen, self.steps, self.kl_weight, self.learning_rate):
            control.native.setEnabled(recipe.fits)
        self.prior_mean.native.setEnabled(recipe.prior != "moped")


def _typed_path(text: str) -> Path | None:
    """Windows' "Copy as path" adds quotes; and Path.expanduser raises for a name half typed."""
    text = text.strip().strip('"')
    return Path(os.path.expanduser(text)) if text else None  # noqa: PTH111


def _form(*controls: Widget, **options: Any) -> Container:
    """The dock's forms lie one above the other, so their labels are of one width."""
    container = form(*controls, **options)
    for label in container.native.findChildren(QLabel):
        label.setMinimumWidth(label.fontMetrics().horizontalAdvance(_LONGEST_LABEL))
    return container
