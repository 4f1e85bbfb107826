"""A PyTorch function as the oracle: make the largest eigenvalue of a matrix least.

This needs PyTorch, which subgrad does not install. With JAX, the oracle is
`jax.value_and_grad(f)`, after `jax.config.update("jax_enable_x64", True)`.
"""

import torch

import subgrad as sg

torch.manual_seed(0)
matrices = torch.randn(11, 15, 15, dtype=torch.float64)
matrices = matrices + matrices.mT


def largest_eigenvalue(x):
    x = torch.tensor(x, requires_grad=True)
    value = torch.linalg.eigvalsh(matrices[0] + torch.tensordot(x, matrices[1:], 1))[-1]
    value.backward()
    return value.item(), x.grad.numpy()


start = [0.0] * 10
# At a kink, automatic differentiation can return a vector that is no subgradient.
print(sg.check_oracle(largest_eigenvalue, start))

result = sg.minimize(sg.oracle(largest_eigenvalue), start, bounds=(-1, 1))
print(f"{result.fun:.6f}, proved to within {result.gap:.0e} in {result.nfev} calls.")
