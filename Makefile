BUILD ?= build
CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2 -Werror
COMPILE = $(CC) -std=gnu11 -D_GNU_SOURCE -Iinclude -Ilib $(WARNINGS) $(CFLAGS) -MMD -MP

objects = $(patsubst %,$(BUILD)/obj/$(1)/%.o,$(wildcard $(2)))
LIBRARY_OBJECTS := $(call objects,pic,preload/*.c preload/*.S lib/record/*.c lib/spool/writer.c lib/base/quantity.c)
COLLECT_OBJECTS := $(call objects,tool,lib/base/*.c lib/spool/reader.c lib/trace/*.c lib/collect/*.c)
REPORT_OBJECTS := $(COLLECT_OBJECTS) $(call objects,tool,lib/analysis/*.c lib/view/*.c)
TOOL_LDFLAGS := -Wl,--export-dynamic-symbol=memtrace_own_tool

all: $(BUILD)/lib/libmemtrace.so $(BUILD)/libexec/memtrace/memtrace-collect $(BUILD)/bin/memtrace-report

$(BUILD)/obj/pic/%.o: %
	@mkdir -p $(@D)
	$(COMPILE) -fPIC -fvisibility=hidden -fexceptions -fno-plt -isystem /usr/local/cuda/include -c $< -o $@
$(BUILD)/obj/tool/%.o: %
	@mkdir -p $(@D)
	$(COMPILE) -c $< -o $@
$(BUILD)/lib/libmemtrace.so: $(LIBRARY_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -shared -Wl,-soname,libmemtrace.so.0,-z,now,-z,nodelete,-z,defs,-Bsymbolic-functions $^ -o $@.0
	ln -sf libmemtrace.so.0 $@
$(BUILD)/libexec/memtrace/memtrace-collect: $(COLLECT_OBJECTS) $(call objects,tool,tools/collect/*.c)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(TOOL_LDFLAGS) $^ -lzstd -o $@
$(BUILD)/bin/memtrace-report: $(REPORT_OBJECTS) $(call objects,tool,tools/report/*.c)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(TOOL_LDFLAGS) $^ -lzstd -ljansson -lm -o $@

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
