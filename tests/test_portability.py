"""One package knows the system, and the cpu's code compiles for other processors."""

import re
from pathlib import Path

import pytest

from processes import output_of

ROOT = Path(__file__).parent.parent
SYSTEM_NAMES = re.compile(
    r"register_at_fork|sysconf|environ\._data|_is_owned|\b_imp\b|\b_thread\.start_new|__basicsize__"
    r"|pythonapi|CDLL\((None|[\"'])|fe[gs]etenv|sched_\w+|\bm(un)?map\b|mprotect|pthread_|CLOCK_"
    r"|clock_gettime|dir_fd|gete?uid|\bO_[A-Z]+\b|\.so\.\d|XDG_|sys\.platform|\bb\"PARALLGO_"
    r"|import (fcntl|resource|pwd|posix)|[\"']/(proc|sys|dev|tmp)\b"
)


def test_only_the_system_package_assumes_an_operating_system_or_an_interpreter():
    found = [
        f"{path.relative_to(ROOT)}: {match[0]}"
        for folder in ("parallgo", "backends")
        for path in (ROOT / folder).rglob("*")
        if path.suffix in (".py", ".ll") and path.parent != ROOT / "parallgo/base/system"
        for match in SYSTEM_NAMES.finditer(path.read_text())
    ]
    assert not found


# Each module is compiled as the backend would on that machine, but to text, and is never run.
FOR_ANOTHER_MACHINE = """
import re
import llvmlite.binding as llvm

llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()
llvm.get_process_triple = lambda: {triple!r}
llvm.get_host_cpu_name = lambda: {cpu!r}
llvm.get_host_cpu_features = llvm.targets.FeatureMap

from parallgo_cpu import entry, native

native._emit_object = lambda machine, module: machine.emit_assembly(module).encode()
assert native._compile(entry.source())

x, indices = np.ones(99, np.float32), np.arange(99)
for call in [
    (pg.saxpy, 2.0, x, x),
    (pg.reduce, x.astype(np.float16)),
    (pg.gather, x, indices),
    (pg.copy_if, x, bool),
]:
    source = pg.explain(*call, backend="cpu").source
    assert "llvm.x86" not in source
    assembly = native._compile(source).decode()
    assert re.search(r"^\\s+ret$", assembly, re.MULTILINE)
    print(*re.findall(r"\\b(?:fn?m(?:add|sub|la|ls)|_+(?:extend|trunc|gnu_)\\w+)\\b", assembly))
"""


@pytest.mark.parametrize(
    ("triple", "cpu"),
    [("aarch64-unknown-linux-gnu", "generic"), ("arm64-apple-darwin23.0.0", "apple-m1")],
)
def test_kernels_compile_for_arm_with_no_fused_multiply_add_or_float16_helper(triple, cpu):
    assert output_of(FOR_ANOTHER_MACHINE.format(triple=triple, cpu=cpu)) == ""


def test_a_scan_may_add_a_looked_up_value_to_its_left_operand():
    """LLVM 22 would abort on this one, so it has a process of its own."""
    program = """
    table = np.zeros(1, np.int64)
    print(*pg.scan(np.arange(7, 307), lambda a, b: a + table[0], backend="cpu"))
    """
    assert output_of(program).split() == ["7"] * 300
