# `make test-aarch64`: builds a second tree for AArch64, and runs the core tests under qemu.

.PHONY: test-aarch64 emulated-programs

AARCH64 := $(BUILD)/aarch64
SYSROOT = $(abspath $(CACHE))/aarch64
# The programs name their loader and libraries in full, so qemu needs no setting.
AARCH64_LDFLAGS = -Wl,--dynamic-linker=$(SYSROOT)/lib/ld-linux-aarch64.so.1,--disable-new-dtags \
    -Wl,-rpath,$(SYSROOT)/usr/lib/aarch64-linux-gnu

test-aarch64:
	@$(MAKE) BUILD=$(AARCH64) CC='aarch64-linux-gnu-gcc --sysroot=$(SYSROOT)' \
	    AR=aarch64-linux-gnu-ar LDFLAGS='$(AARCH64_LDFLAGS)' FOR_QEMU=yes emulated-programs
	@test/aarch64/emulate $(PYTHON) test/run.py --build $(AARCH64) --cache '$(CACHE)' test-aarch64

emulated-programs: all unit-tests $(CALL_PATHS) $(addprefix $(BUILD)/test/,api_misuse \
    call_paths exchange family mappings odd_stacks random_calls scripted_calls libcall_back.so \
    new_tensors frameworks/list_labels)

ifeq ($(FOR_QEMU),yes)
$(LIBRARY).0: $(call objects,pic,test/aarch64/qemu_gaps.c)
$(LIBRARY).0: private LINK += -Wl,--wrap=sys_call
endif
