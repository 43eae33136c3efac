# Programs that use NVIDIA's NVTX headers, and a second tool.

ifneq ($(NVTX_INCLUDE),)

NVTX := $(BUILD)/test/nvtx
NVTX_PROGRAMS := $(NVTX)/ranges $(NVTX)/ranges_with_tool $(NVTX)/ranges_unmarked \
    $(NVTX)/liblibrary.so $(NVTX)/libtool.so
NVTX_BUILD = $(call step,CC) $(COMPILE) $(CUDA_CPPFLAGS) $(PROGRAM_FLAGS) $(LDFLAGS) $< -ldl -o $@

$(NVTX)/ranges: test/gpu/nvtx/ranges.c $(CUDA_STAMP)
	$(NVTX_BUILD)
# Like the headers of CUDA 12.1, this NVTX does not mark that it is starting.
$(NVTX)/ranges_unmarked: test/gpu/nvtx/ranges.c $(CUDA_STAMP)
	$(NVTX_BUILD) '-D__sync_val_compare_and_swap(address,...)=*(address)'
$(NVTX)/ranges_with_tool: test/gpu/nvtx/ranges.c test/gpu/nvtx/tool.c test/gpu/nvtx/linked_tool.c \
    $(CUDA_STAMP)
	$(NVTX_BUILD) $(wordlist 2,3,$^)
$(NVTX)/lib%.so: test/gpu/nvtx/%.c $(CUDA_STAMP)
	$(NVTX_BUILD) -fPIC -shared

endif
