"""The step as torch's sparse CSR product: cuSPARSE on CUDA."""

import torch
from torch import Tensor

from bestow_pyg.sparse.step import AffineStep
from bestow_pyg.sparse.stepper import (
    Panel,
    Stepper,
    affordable_width,
    sum_dtype,
)


class TorchStepper(Stepper):
    def __init__(self, step: AffineStep, x: Tensor) -> None:
        self.dtype = sum_dtype(x)
        self.matrix = step.adjacency.to_torch(self.dtype)
        self.scales = [v[:, None] for v in step.vectors(self.dtype)]
        self.panel_width = affordable_width(x, limit=256, buffers=4)

    def pack(self, x: Tensor, columns: slice) -> Panel:
        packed = x[:, columns].to(self.dtype).contiguous()
        return Panel(columns, packed, packed)

    def step(self, panel: Panel) -> None:
        p, q, r, s = self.scales
        with torch.autocast(p.device.type, enabled=False):
            total = self.matrix @ (q * panel.y)
        panel.y = total.mul_(p).addcmul_(r, panel.y).addcmul_(s, panel.x)

    def unpack(self, panel: Panel, out: Tensor) -> None:
        out[:, panel.columns] = panel.y
