"""RMSprop (Tieleman and Hinton 2012), with the defaults of torch.optim.RMSprop."""

from collections.abc import Mapping

from torch import Tensor

from qa.training.optimizer import Optimizer

_ALPHA, _EPSILON = 0.99, 1e-8


class RMSprop(Optimizer):
    def create_state(self) -> None:
        self.square_avg = self.add_state("second")

    def update_weights(self, gradient: Tensor, scalars: Mapping[str, Tensor]) -> None:
        self.square_avg.mul_(_ALPHA).addcmul_(gradient, gradient, value=1 - _ALPHA)
        self.weights.addcdiv_(gradient * scalars["learning_rate"], self.square_avg.sqrt().add_(_EPSILON), value=-1)
