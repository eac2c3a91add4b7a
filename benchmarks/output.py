"""Where and how every benchmark writes its table."""

import os
import platform
from pathlib import Path

import pandas as pd
import torch

RESULTS = Path('results')


def hardware(device: str = 'cpu') -> str:
    if torch.device(device).type == 'cuda':
        chip = torch.cuda.get_device_name(device)
    else:
        chip = f'{platform.machine()} CPU with {os.cpu_count()} cores'
    threads = torch.get_num_threads()
    return f'{chip}, {threads} thread(s), torch {torch.__version__}'


def write_table(table: pd.DataFrame, path: Path, device: str = 'cpu') -> None:
    """Prints ``table`` as Markdown, and writes it to ``path``."""
    rows = [list(table.columns), ['---'] * table.shape[1]]
    rows += table.astype(object).fillna('').to_numpy().tolist()
    lines = ['| ' + ' | '.join(map(_cell, row)) + ' |' for row in rows]
    text = '\n'.join([*lines, '', hardware(device), ''])
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    print(text)


def _cell(value: object) -> str:
    return f'{value:.4g}' if isinstance(value, float) else str(value)
