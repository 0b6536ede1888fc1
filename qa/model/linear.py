"""torch.nn.Linear on the fast matrix products."""

from torch import Tensor, nn

from qa import kernels


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return kernels.linear(input, self.weight, self.bias)
