"""Adam (Kingma and Ba 2015), with the defaults of torch.optim.Adam."""

from collections.abc import Mapping

from torch import Tensor

from qa.training.optimizer import Optimizer

BETA1, _EPSILON = 0.9, 1e-8


class Adam(Optimizer):
    def create_state(self) -> None:
        self.exp_avg, self.exp_avg_sq = self.add_state("first"), self.add_state("second")

    def compute_scalars(self, learning_rate: float, step: int) -> dict[str, float]:
        return {
            "step_size": -learning_rate / (1 - BETA1**step),
            "bias_correction1": 1 - BETA1**step,
            "bias_correction2": 1 - self.recipe.beta2**step,
        }

    def update_moments(self, gradient: Tensor, scalars: Mapping[str, Tensor]) -> Tensor:
        """Update both moments, and return the denominator of the step."""
        beta2 = self.recipe.beta2
        self.exp_avg.lerp_(gradient, 1 - BETA1)
        self.exp_avg_sq.mul_(beta2).addcmul_(gradient, gradient, value=1 - beta2)
        return (self.exp_avg_sq / scalars["bias_correction2"]).sqrt_().add_(_EPSILON)

    def update_weights(self, gradient: Tensor, scalars: Mapping[str, Tensor]) -> None:
        denominator = self.update_moments(gradient, scalars)
        self.weights.addcdiv_(self.exp_avg * scalars["step_size"], denominator)
