"""Fixtures that make a call by the route of CUDA tensors: on the host shim, or on a card."""

import contextlib
import importlib.util
from types import SimpleNamespace
from unittest import mock

import pytest
import torch
from tokendraw import ops
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

STREAM = 1234

needs_card = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


class OnCard(torch.Tensor):
    is_cuda = True
    __torch_function__ = torch._C._disabled_torch_function_impl


class HostReads(TorchDispatchMode):
    """Lists what would wait for a GPU, inside our operators too."""

    # Their results, or the shapes of those, depend on values.
    OPERATORS = ("item", "_local_scalar_dense", "equal", "is_nonzero", "nonzero", "masked_select")
    # On a CPU tensor these never reach the dispatcher.
    METHODS = ("tolist", "numpy", "cpu")

    def __enter__(self):
        self.names, self._patches = [], contextlib.ExitStack()
        for name in self.METHODS:
            self._patches.enter_context(mock.patch.object(torch.Tensor, name, self._listed(name)))
        return super().__enter__()

    def __exit__(self, *error):
        self._patches.close()
        return super().__exit__(*error)

    def _listed(self, name):
        method = getattr(torch.Tensor, name)
        return lambda tensor: (self.names.append(name), method(tensor))[1]

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        name, options = operator.overloadpacket.__name__, options or {}
        if name in self.OPERATORS or (name == "_to_copy" and "device" in options):
            self.names.append(name)
        if operator.namespace != "tokendraw":
            return operator(*arguments, **options)
        # A mode is off while it handles a call, so it is put back around the kernel.
        TorchDispatchMode.__enter__(self)
        try:
            keys = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
            return operator.redispatch(keys, *arguments, **options)
        finally:
            TorchDispatchMode.__exit__(self, None, None, None)


@pytest.fixture
def no_driver(monkeypatch):
    """Gives a context in which the operators take CPU tensors down the CUDA route."""
    monkeypatch.setattr(torch.cuda, "device", lambda _: contextlib.nullcontext())
    monkeypatch.setattr(torch.cuda, "current_stream", lambda: SimpleNamespace(cuda_stream=STREAM))

    @contextlib.contextmanager
    def routed():
        ops._require_device.cache_clear()
        with monkeypatch.context() as patch:
            patch.setattr(ops, "_on_cpu", ops._on_cuda)
            yield

    return routed


@pytest.fixture
def on_shim(bin_dir, monkeypatch, no_driver):
    spec = importlib.util.spec_from_file_location("_cuda", bin_dir / "cuda_module_on_host.so")
    shim, events = importlib.util.module_from_spec(spec), []
    spec.loader.exec_module(shim)

    def watched(launch):
        def with_dirty_workspace(arguments, outputs, allocate, stream):
            events.append(stream)
            launch(arguments, outputs, lambda size: allocate(size).fill_(0xA5), stream)

        return with_dirty_workspace

    launches = {name: watched(getattr(shim, name)) for name in ("op_sample", "op_verify_draft")}
    module = SimpleNamespace(**launches, require_device=lambda: events.append("require_device"))
    monkeypatch.setattr(ops, "_cuda", module)

    def call(function, logits, *arguments, **options):
        events.clear()
        with no_driver():
            got = function(logits.as_subclass(OnCard), *arguments, **options)
        assert events == ["require_device", STREAM]
        return got

    return call


@pytest.fixture
def on_card():
    def call(function, logits, *arguments, **options):
        if isinstance(function, torch._ops.OpOverload):
            arguments, options = tree_map_only(
                torch.Tensor, torch.Tensor.cuda, (arguments, options)
            )
        source = logits.cuda()
        late = torch.full_like(source, torch.nan)
        torch.cuda.synchronize()
        # A kernel on any other stream would read the logits before they are there.
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(10**8)
            got = function(late.copy_(source), *arguments, **options)
        torch.cuda.synchronize()
        assert all(tensor.is_cuda for tensor in tree_leaves(got))
        return tree_map_only(torch.Tensor, torch.Tensor.cpu, got)

    return call


@pytest.fixture(params=["on_shim", pytest.param("on_card", marks=needs_card)])
def both(request):
    """Makes a call by the CUDA route and on the CPU, checks that they agree, and returns one."""
    by_cuda_route = request.getfixturevalue(request.param)

    def call(function, *arguments, **options):
        got = by_cuda_route(function, *arguments, **options)
        torch.testing.assert_close(got, function(*arguments, **options))
        return got

    return call
