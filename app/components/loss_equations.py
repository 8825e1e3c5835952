"""Eq. 5 to 8, which train the GCM."""

from dataclasses import dataclass

import streamlit as st

from components.equation_card import show_equation, show_image_pair
from components.text import escape_markdown
from components.thumbnails import Thumbnail, show_thumbnails
from gcm.analysis.sample_losses import SampleLosses, compute_sample_losses
from gcm.inference.explanation import Explanation
from session import SessionContext


@dataclass(frozen=True)
class LossExample:
    """The losses of the selected image as a training sample of `assumed_class`."""

    explanation: Explanation
    assumed_class: str
    losses: SampleLosses

    @classmethod
    def from_session(cls, session: SessionContext) -> "LossExample":
        explanation = session.explanation
        # The losses are defined only for seen classes, so any other sample is assigned its nearest seen class.
        nearest_class = explanation.ranked_seen_and_unseen[0][0]
        assumed_class = session.true_class if session.true_class in session.model.seen_classes else nearest_class
        return cls(explanation, assumed_class, compute_sample_losses(explanation, assumed_class))

    def show_objective(self) -> None:
        losses = self.losses
        nu = self.explanation.networks.config.nu
        st.latex(rf"{losses.l_z:.1f} + {nu:g} \times {losses.l_y:.3f} = {losses.objective:.1f}")
        st.caption("This sum omits the critic's term and the losses that we add to the paper's.")

    def show_beta_vae_loss(self) -> None:
        losses = self.losses
        config = self.explanation.networks.config
        st.latex(
            rf"{config.reconstruction:g} \times {losses.squared_error:.3g} "
            rf"+ {config.beta:g} \times {losses.kl:.1f} = {losses.l_z:.1f}"
        )
        st.caption("This is the reconstruction weight times the squared error, plus β times the KL divergence in nats.")

    def show_contrastive_loss(self) -> None:
        distances = self.losses.generator_distances
        networks = self.explanation.networks
        thumbnails = [
            Thumbnail(
                image,
                f"{self.explanation.format_caption(name)}\n{distances[name]:.2f}",
                is_selected=name == self.assumed_class,
            )
            for name, image in self.explanation.displayed_counterfactuals.items()
            if name in distances
        ]
        show_thumbnails(thumbnails, "contrast", min_width=64)
        space = "pixel" if networks.gcm.generates_images else "feature"
        temperature = networks.config.temperature
        scaling = "" if temperature == 1 else f", multiplied by {temperature:g},"
        st.markdown(rf"The {space} distances to all seen classes{scaling} give $\mathcal L_Y = {self.losses.l_y:.3f}$.")

    def show_adversarial_loss(self) -> None:
        caption = self.explanation.format_caption(self.assumed_class)
        show_image_pair(self.explanation, self.assumed_class, ("real x", f"x' {caption}"), "critic")
        rho = self.explanation.networks.config.rho
        st.caption(
            f"The critic would compare x with the generated x'. This model has ρ = {rho:g}"
            + (", and the critic is discarded after training." if rho else ", so no critic was trained.")
        )


def show_loss_equations(example: LossExample | None) -> None:
    """Shows Eq. 5 to 8, with their values for `example` if an image is selected."""
    st.header("Training for faithful counterfactuals", anchor=False)
    text = (
        "A counterfactual is *faithful* if its nearest real sample is of its target class. The paper trains for that "
        "by *disentangling* $z$ from $y$."
    )
    if example:
        text += f" The values treat your image as a training image of **{escape_markdown(example.assumed_class)}**."
    st.markdown(text)
    show_equation(
        "Eq. 5: the training objective",
        r"\min_{\theta,\phi}\; \mathcal L_Z + \nu\,\mathcal L_Y + \max_\omega \rho\,\mathcal L_F",
        r"The generator ($\theta$) and the encoder ($\phi$) minimize all three losses. A critic ($\omega$) maximizes "
        r"the last one.",
        example.show_objective if example else None,
    )
    show_equation(
        "Eq. 6: the β-VAE loss keeps the class out of z",
        r"\mathcal L_Z = -\mathbb E\,[\log P_\theta(x \mid z, y)] + \beta\, D_{KL}\big(Q_\phi(z \mid x)\,\|\,P(z)\big)",
        r"The first term rewards reconstructing the image. The KL term, weighted by $\beta$, penalizes the information "
        r"that $z$ carries about it. The generator already receives the class through $y$, so the penalty discourages "
        r"encoding it in $z$. This is not a guarantee: with a small $\beta$, $z$ encodes the class unless the "
        r"architecture prevents it.",
        example.show_beta_vae_loss if example else None,
    )
    show_equation(
        "Eq. 7: the contrastive loss makes the generator use the class",
        r"\mathcal L_Y = -\log \frac{\exp(-\mathrm{dist}(x, x_y))}{\sum_{y'} \exp(-\mathrm{dist}(x, x_{y'}))}",
        "For the same $z$, the counterfactual for the true class must be nearer to the image than that for any other "
        "class. A generator that ignored $y$ would produce the same output for every class.",
        example.show_contrastive_loss if example else None,
    )
    show_equation(
        "Eq. 8: the adversarial loss makes samples look real",
        r"\mathcal L_F = \mathbb E[D(x, y)] - \mathbb E[D(x', y)] "
        r"- \lambda\,\mathbb E\big[(\|\nabla D(\hat x, y)\| - 1)^2\big]",
        r"A critic $D$ learns to score the real $x$ above the generated $x'$, and the generator learns to close the "
        r"gap. The last term is a gradient penalty, which keeps $D$ smooth at points $\hat x$ between the two.",
        example.show_adversarial_loss if example else None,
    )
