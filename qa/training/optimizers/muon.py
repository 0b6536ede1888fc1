"""Muon (Jordan et al. 2024): a matrix steps along its orthogonalized momentum.

It applies to the matrices of linear and recurrent layers. Embeddings, convolutions, heads and biases use Adam.
"""

from collections import defaultdict
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from qa.model.rnn import BiRNN
from qa.training.optimizers.adam import BETA1, Adam

_LINEAR, _CUBIC, _QUINTIC = 3.4445, -4.775, 2.0315
_ITERATIONS = 5
_ADAM_RMS = 0.2  # about that of an Adam step, so that one learning rate serves both
# At a learning rate that suits Muon, Adam on a wide convolution delays learning by much of a short run.
_CONVOLUTION_RATE_FACTOR = 0.1


class Muon(Adam):
    def create_state(self) -> None:
        super().create_state()
        matrices, convolutions = set(), set()
        for module in self.model.modules():
            if isinstance(module, nn.Linear | BiRNN):
                matrices |= {parameter for name, parameter in module.named_parameters() if name.startswith("weight")}
            elif isinstance(module, nn.Conv1d) or getattr(module, "is_convolutional", False):
                convolutions |= set(module.parameters())
        self._convolution_indices = [i for i, parameter in enumerate(self.parameters) if parameter in convolutions]
        self._matrix_indices = defaultdict(list)  # by shape: each group is one batch of products
        for index, parameter in enumerate(self.parameters):
            if parameter in matrices:
                self._matrix_indices[parameter.shape].append(index)

    def update_weights(self, gradient: Tensor, scalars: Mapping[str, Tensor]) -> None:
        denominator = self.update_moments(gradient, scalars).mul_(scalars["bias_correction1"])
        update = self.exp_avg / denominator
        nesterov = gradient.lerp(self.exp_avg, BETA1).to(torch.bfloat16 if self.bfloat16 else torch.float32)
        updates, momenta = self.split_by_parameter(update), self.split_by_parameter(nesterov)
        for indices in self._matrix_indices.values():
            orthogonalized = orthogonalize_matrices(torch.stack([momenta[index] for index in indices]))
            torch._foreach_copy_([updates[index] for index in indices], orthogonalized.unbind())
        for index in self._convolution_indices:
            updates[index].mul_(_CONVOLUTION_RATE_FACTOR)
        self.weights.addcmul_(update, scalars["learning_rate"], value=-1)


def orthogonalize_matrices(momentum: Tensor) -> Tensor:
    """[..., rows, columns], by Newton–Schulz iteration in its own precision."""
    x = momentum.reshape(-1, *momentum.shape[-2:])
    tall = x.shape[1] > x.shape[2]
    x = x.mT if tall else x
    x = x / x.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(_ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=_CUBIC, alpha=_QUINTIC), x, beta=_LINEAR)
    return (x.mT if tall else x).reshape(momentum.shape) * (_ADAM_RMS * x.shape[2] ** 0.5)
