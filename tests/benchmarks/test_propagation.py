from benchmarks import propagation


def test_tiny_run_writes_a_table_and_a_plot(tmp_path, device):
    options = ['--tiny', '--device', str(device), '--out', str(tmp_path)]
    table = propagation.main(options)
    assert table.notna().all(axis=None)
    assert (
        table.query(f'method == "{propagation.PEER}"')['speed-up'].eq(1).all()
    )
    text = (tmp_path / 'propagation_arxiv_star.md').read_text()
    assert '| star | 8 | ours, uncached |' in text
    assert (tmp_path / 'propagation_arxiv_star.png').stat().st_size > 0
