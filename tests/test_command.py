"""The `parallgo` command."""

import pytest

import parallgo as pg
from parallgo.cli import main
from parallgo.device import registry
from processes import output_of


def test_info_covers_every_backend(capsys):
    assert main(["info"]) == 0
    printed = capsys.readouterr().out
    assert all(device.id in printed and device.name in printed for device in pg.devices())
    assert printed.count("missing: ") == len(registry.TABLE) - len(pg.backends())


def test_the_demo_checks_every_device(capsys):
    assert main(["demo", "--size", "1e5"]) == 0
    printed = capsys.readouterr().out
    assert printed.count("correct, same bits") == 3 * len(pg.devices())
    assert printed.count("NumPy") == 4


def test_the_demo_fails_on_a_wrong_result(capsys, monkeypatch):
    monkeypatch.setattr(pg, "reduce", lambda x, reduce=pg.reduce: reduce(x[1:]))
    assert main(["demo", "--size", "1000"]) == 1
    assert capsys.readouterr().out.count("WRONG") == len(pg.devices())


@pytest.mark.parametrize("size", ["0", "1.5", "many", "inf", "nan"])
def test_a_bad_size(capsys, size):
    with pytest.raises(SystemExit):
        main(["demo", "--size", size])
    assert "positive whole number" in capsys.readouterr().err


def test_only_bench_needs_the_bench_extra():
    program = """
        import sys
        sys.modules["tabulate"] = None
        from parallgo.cli import main
        assert main(["info"]) == main(["demo", "--size", "1000"]) == 0
        assert "parallgo_bench" not in sys.modules
        try:
            main(["bench"])
        except SystemExit as stop:
            print(stop)
    """
    assert output_of(program).endswith('`pip install ".[bench]"`')
