"""Prints what the driver says of device 0."""

import ctypes
import json
import sys
from typing import Any

ATTRIBUTES = {
    "compute mode": 20,
    "managed memory": 83,
    "host registration": 99,
    "virtual memory": 102,
    "stream-ordered pools": 115,
}


def main() -> None:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        sys.exit("NVIDIA's driver is not installed")
    if result := driver.cuInit(0):
        sys.exit(f"the driver finds no usable device (cuInit gave error {result})")

    def ask(call: str, kind: Any, *arguments: int) -> Any:
        value = kind()
        if result := driver[call](ctypes.byref(value), *arguments):
            sys.exit(f"{call} gave error {result}")
        return value.value

    gpu = {
        "name": ask("cuDeviceGetName", ctypes.c_char * 256, 256, 0).decode(),
        "count": ask("cuDeviceGetCount", ctypes.c_int),
        "version": ask("cuDriverGetVersion", ctypes.c_int),
        "capacity": ask("cuDeviceTotalMem_v2", ctypes.c_size_t, 0),
        "has": {
            name: ask("cuDeviceGetAttribute", ctypes.c_int, number, 0)
            for name, number in ATTRIBUTES.items()
        },
    }
    print(json.dumps(gpu))


if __name__ == "__main__":
    main()
