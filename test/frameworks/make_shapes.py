"""Makes tensors in many ways on one device, and prints what each says of itself."""

import copy
import gc
import io
import json
import sys
import threading

import torch

device = sys.argv[1]
tensors, shapeless = {}, {}


def empty(*shape, dtype=torch.float32):
    return torch.empty(shape, dtype=dtype, device=device)


def describe(tensor):
    return [list(tensor.shape), str(tensor.dtype).removeprefix("torch.")]


def storage_of(tensor):
    return tensor.untyped_storage() if hasattr(tensor, "untyped_storage") else tensor.storage()


def fails(make):
    try:
        make()
    except RuntimeError:
        return True
    return False


DTYPES = """uint8 int8 int16 int32 int64 float16 float32 float64 complex64 complex128 bool bfloat16
    float8_e5m2 float8_e4m3fn float8_e5m2fnuz float8_e4m3fnuz uint16 uint32 uint64 float8_e8m0fnu
    float4_e2m1fn_x2"""
for index, name in enumerate(DTYPES.split()):
    if hasattr(torch, name):
        tensors[name] = empty(512, 101 + 2 * index, dtype=getattr(torch, name))

tensors["transposed"] = torch.empty_strided((128, 7), (1, 128), device=device)
tensors["padded"] = torch.empty_strided((128, 255), (256, 1), device=device)
tensors["resized"] = empty(0, dtype=torch.int16).resize_(256, 3, 3)
tensors["output"] = torch.neg(empty(11, 128), out=empty(0))
tensors["deep copy"] = copy.deepcopy(empty(13, 128))
saved = io.BytesIO()
torch.save(torch.empty(17, 128), saved)
saved.seek(0)
tensors["loaded"] = torch.load(saved, map_location=device)
tensors["refilled"] = empty(19, 128)
size = storage_of(tensors["refilled"]).size()
for _ in range(2):
    storage_of(tensors["refilled"]).resize_(0)
    storage_of(tensors["refilled"]).resize_(size)
thread = threading.Thread(target=lambda: tensors.update(thread=empty(23, 128)))
thread.start()
thread.join()
if device == "cpu" and torch.backends.mkldnn.is_available():
    tensors["oneDNN"] = empty(29, 128).to_mkldnn()

# A request that fails must leave nothing behind for the bare storage of its size that follows.
assert fails(lambda: torch.empty_strided((31, 128), (128,), device=device))
shapeless["storage"] = torch.UntypedStorage(31 * 512, device=device)
shapeless["gaps"] = torch.empty_strided((2, 128), (36 * 128, 1), device=device)
shapeless["overlapping"] = torch.empty_strided((5, 41 * 128), (0, 1), device=device)
shapeless["part"] = empty(0, dtype=torch.uint8).set_(
    torch.UntypedStorage(43 * 512, device=device), 0, (3, 512)
)
shapeless["grown"] = storage_of(empty(2, 128))
size = shapeless["grown"].size()
shapeless["grown"].resize_(0)
shapeless["grown"].resize_(size // 2 * 47)

huge = [1 << 20, 1 << 20, 1 << 16]
assert fails(lambda: empty(*huge, dtype=torch.float16))
assert fails(lambda: empty(0).resize_(huge))
tensors["scalar"] = empty(dtype=torch.float64)
gc.collect()
tensors["largest"] = empty(1024, 2048)  # so that all of these are at the peak, and nothing else

print(
    json.dumps(
        {
            "tensors": {name: describe(tensor) for name, tensor in tensors.items()},
            "shapeless": [n * 512 for n in (31, 37, 41, 43, 47)],
            "failures": [[huge, "float16"], [huge, "float32"]],
        }
    )
)
