# `make fuzz` and `make soak`: the long searches for faults, which CI does not run.

FUZZ_SECONDS ?= 600
FUZZ_TARGETS ?= trace spool
SOAK_KILLS ?= 10000

.PHONY: fuzz fuzzers fuzz-replayers soak

FUZZ_SUPPORT := $(BUILD)/obj/tool/test/fuzz/support.c.o
FUZZERS := $(addprefix $(BUILD)/fuzz/,$(FUZZ_TARGETS))

$(FUZZERS): $(BUILD)/fuzz/%: $(BUILD)/obj/tool/test/fuzz/%.c.o $(FUZZ_SUPPORT) $(ARCHIVE)
	$(call step,LINK) $(LINK) -fsanitize=fuzzer $^ $(ARCHIVE_LIBS) -o $@
$(FUZZERS:=-replay): $(BUILD)/fuzz/%-replay: $(BUILD)/obj/tool/test/fuzz/%.c.o \
    $(BUILD)/obj/tool/test/fuzz/replay.c.o $(FUZZ_SUPPORT) $(ARCHIVE)
	$(call step,LINK) $(LINK) $^ $(ARCHIVE_LIBS) -o $@

fuzzers: $(FUZZERS)
fuzz-replayers: $(FUZZERS:=-replay)
test-programs: fuzz-replayers

fuzz: test-programs
	@$(MAKE) BUILD=$(BUILD)/fuzzing CC=clang CFLAGS='$(SANITIZE) -fsanitize=fuzzer-no-link' fuzzers
	@MEMTRACE_TEST_BUILD=$(BUILD) TMPDIR=/dev/shm \
	    $(PYTHON) test/e2e/fuzzing.py $(FUZZ_SECONDS) $(FUZZ_TARGETS)

soak: test-programs
	@MEMTRACE_TEST_BUILD=$(BUILD) $(PYTHON) test/e2e/kills.py $(SOAK_KILLS)
