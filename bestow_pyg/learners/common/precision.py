"""Training in bfloat16, on the processors that multiply it natively."""

from functools import cache

import torch

# With fewer rows in a product, the conversions cost more than they save.
_MIN_ROWS = 64


def training_dtype(device: torch.device, num_rows: int) -> torch.dtype:
    """Of the products in a training step. Weights and answers stay float32."""
    usable = device.type == 'cpu' and torch.backends.mkldnn.enabled
    pays = usable and num_rows >= _MIN_ROWS and _is_native()
    return torch.bfloat16 if pays else torch.float32


@cache
def _is_native() -> bool:
    # Older releases of torch do not say.
    found: dict = getattr(torch.cpu, 'get_capabilities', dict)()
    has_onednn = torch.backends.mkldnn.is_available()
    return has_onednn and bool(found.get('avx512_bf16'))
