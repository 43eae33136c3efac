"""entry_points.py DRIVER SYMBOL...: asks the driver's resolver for each call at every version.

It prints, for each answer, the symbols that dlsym finds at the same address. It also prints the
symbols that dlsym finds in libmemtrace.
"""

import ctypes
import json
import re
import sys
from collections import defaultdict

STREAM_FLAGS = {"default": 0, "legacy": 1, "per-thread": 2}


def is_in_memtrace(address: int) -> bool:
    place = (ctypes.c_char_p * 4)()  # A Dl_info, which begins with the file's name.
    # Unlike dladdr(), this does not look behind a wrapper.
    ctypes.CDLL(None).dladdr1(ctypes.c_void_p(address), place, None, 0)
    return b"libmemtrace" in (place[0] or b"")


def main() -> None:
    driver, exported = ctypes.CDLL(sys.argv[1]), sys.argv[2:]
    symbols_at = defaultdict(list)
    for symbol in exported:
        symbols_at[ctypes.cast(driver[symbol], ctypes.c_void_p).value or 0].append(symbol)

    newest, answer, answers = ctypes.c_int(), ctypes.c_void_p(), {}
    driver.cuDriverGetVersion(ctypes.byref(newest))
    versions = [version for version in range(2000, newest.value + 1, 10) if version % 1000 < 100]
    for name in {re.sub(r"(_v\d+)?(_pt[sd][zs])?$", "", symbol) for symbol in exported}:
        for version in versions:
            for mode, flags in STREAM_FLAGS.items():
                arguments = name.encode(), ctypes.byref(answer), version, ctypes.c_uint64(flags)
                if driver.cuGetProcAddress_v2(*arguments, None) == 0 and answer.value:
                    answers[f"{name} {version} {mode}"] = symbols_at.get(answer.value)

    wrapped = [name for at, names in symbols_at.items() if is_in_memtrace(at) for name in names]
    print(json.dumps({"answers": answers, "wrapped": wrapped}))


if __name__ == "__main__":
    main()
