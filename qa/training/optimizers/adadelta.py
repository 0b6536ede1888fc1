"""Adadelta (Zeiler 2012), with the defaults of torch.optim.Adadelta."""

from collections.abc import Mapping

from torch import Tensor

from qa.training.optimizer import Optimizer

_RHO, _EPSILON = 0.9, 1e-6


class Adadelta(Optimizer):
    def create_state(self) -> None:
        self.delta_square_avg, self.square_avg = self.add_state("first"), self.add_state("second")

    def update_weights(self, gradient: Tensor, scalars: Mapping[str, Tensor]) -> None:
        self.square_avg.mul_(_RHO).addcmul_(gradient, gradient, value=1 - _RHO)
        delta = (self.delta_square_avg + _EPSILON).div_(self.square_avg + _EPSILON).sqrt_().mul_(gradient)
        self.delta_square_avg.mul_(_RHO).addcmul_(delta, delta, value=1 - _RHO)
        self.weights.addcmul_(delta, scalars["learning_rate"], value=-1)
