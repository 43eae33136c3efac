"""The phase and the module that each of PyTorch's tensors is labelled with."""

import json
import sys
import textwrap

import pytest

from frameworks import PRELUDE, installed_python, run
from harness import report
from labels import Labels
from test_python_frames import VERSIONS
from work_scenarios import SCENARIOS, SCRIPT, check_rows, check_scenarios


def test_tensors_have_their_phase_and_module(tmp_path, torch_python):
    result = run([torch_python, SCRIPT, "cpu", *SCENARIOS], tmp_path)
    check_scenarios(tmp_path, SCENARIOS, result)


@pytest.mark.full
def test_a_compiled_graph_belongs_to_the_compiled_module(tmp_path):
    result = run([installed_python("torch"), SCRIPT, "cpu", "compiled"], tmp_path)
    check_scenarios(tmp_path, ["compiled"], result)


# ---- Over a fake PyTorch, on each version of Python

FAKE_TORCH = """
import json, os, sys
c10, torch = fake("new/libc10.so"), fake(sys.argv[1] + "/libtorch_cpu.so")
exec(compile('''
class Module:
    def _wrapped_call_impl(self, *args):
        return self._call_impl(*args)

    def _call_impl(self, *args):
        return (lambda: self.forward(*args))()  # this makes `self` a cell

    __call__ = _wrapped_call_impl

    def forward(self, work):
        return work()

class OldModule(Module):
    def _call_impl(self, *args):
        return self.forward(*args)

    __call__ = _call_impl
''', "/torch/nn/modules/module.py", "exec"))
rows = []

def mark(phase, module):
    rows.append([len(rows) + 1, phase, module])
    c10.make_tensor(len(rows))

def backward(node, work):
    torch.run_node(node, ctypes.CFUNCTYPE(None)(work))

mark(None, None)
"""


def run_fake(folder, python, text, library="autograd", env=None):
    source = PRELUDE + FAKE_TORCH + textwrap.dedent(text) + "print(json.dumps(rows))"
    rows = json.loads(run([python, "-S", "-c", source, library], folder, env=env).stdout)
    check_rows(text, Labels(folder / "trace.zst"), rows)
    warnings = report(folder)["warnings"]
    (about_shapes,) = (text for text in warnings if "have no shape" in text)  # the fake has none
    warnings.remove(about_shapes)
    return warnings


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize(("base_words", "stacks"), [(2, "auto"), (3, "none")])
def test_modules_are_read_from_the_frames(tmp_path, version, base_words, stacks):
    python = sys.executable if version == "system" else installed_python(f"python-{version}")
    script = f"""
        class Table(Module, dict):
            pass

        outer, inner = Module(), OldModule()
        for _ in range(50):  # until the interpreter has specialised the calls
            outer(lambda: (inner(lambda: mark("forward", "inner")), mark("forward", "outer")))
            node = outer(lambda: inner(lambda: torch.make_node({base_words})))
            outer(lambda: backward(node, lambda: mark("backward", "inner")))
            backward(node, lambda: outer(lambda: mark("recomputation", "outer")))
            torch.turn_gradients(0)
            inner(lambda: mark("inference", "inner"))
            torch.turn_gradients(1)

        for kinds in [Module] * 20, [type("Table", (Table,), {{}}) for _ in range(20)]:
            addresses = set()
            for kind in kinds:
                module, name = kind(), len(rows)
                addresses.add(id(module))
                node = module(lambda: torch.make_node({base_words}))
                backward(node, lambda: mark("backward", name))
                del module
            assert len(addresses) < 20
    """
    warnings = run_fake(tmp_path, python, script, env={"MEMTRACE_STACKS": stacks})
    assert ["modules have no names" in text for text in warnings] == [True] * (version == "3.9")


def test_100000_modules_stay_apart_and_more_are_said_to_be_too_many(tmp_path):
    script = """
        modules = [Module() for _ in range(280_000)]
        nodes = [module(lambda: torch.make_node(2)) for module in modules[:100_000]]
        for index in range(0, 100_000, 499):
            modules[index](lambda: mark("forward", index))
            backward(nodes[index], lambda: mark("backward", index))
        torch.make_nodes(2**17)
        backward(nodes[-1], lambda: mark("backward", None))

        for module in modules[100_000:]:
            module(lambda: torch.make_nodes(1))
        del modules
        Module()(lambda: mark("forward", "after"))
    """
    (warning,) = run_fake(tmp_path, sys.executable, script)
    assert "more PyTorch modules than memtrace can tell apart" in warning


def test_a_forked_child_keeps_the_serials_and_the_graph(tmp_path):
    script = """
        first, module = Module(), Module()
        first(lambda: mark("forward", "first"))
        node = module(lambda: (mark("forward", "kept"), torch.make_node(2))[1])
        if not os.fork():
            backward(node, lambda: c10.make_tensor(100))
            module(lambda: c10.make_tensor(100))
            os._exit(0)
        os.wait()
    """
    assert run_fake(tmp_path, sys.executable, script) == []
    parent, child = (Labels(tmp_path / "trace.zst", process).tensors for process in (1, 2))
    (serial,) = (tensor["module"] for tensor in parent if tensor["bytes"] == 3)
    assert [tensor["module"] for tensor in child] == [serial] * 2


def test_nodes_of_another_layout_give_no_module(tmp_path):
    script = """
        module = Module()
        for _ in range(100):
            module(lambda: mark("forward", "module"))
            backward(module(lambda: torch.make_node(4)), lambda: mark("backward", None))
    """
    (warning,) = run_fake(tmp_path, sys.executable, script)
    assert "the tensors of the backward pass have no module" in warning


def test_a_pytorch_that_cannot_be_hooked_gives_no_labels(tmp_path):
    script = """
        for _ in range(2):
            Module()(lambda: mark(None, None))
    """
    (warning,) = run_fake(tmp_path, sys.executable, script, "autograd-bound")
    assert "cannot follow autograd in this version of PyTorch" in warning
