# Programs that use NVIDIA's NVTX headers, and a second tool.

ifneq ($(NVTX_INCLUDE),)

NVTX := $(BUILD)/test/nvtx
NVTX_PROGRAMS := $(NVTX)/ranges $(NVTX)/liblibrary.so $(NVTX)/libtool.so
NVTX_BUILD = $(call step,CC) $(COMPILE) $(CUDA_CPPFLAGS) $(PROGRAM_FLAGS) $(LDFLAGS) $< -ldl -o $@

$(NVTX)/ranges: test/gpu/nvtx/ranges.c $(CUDA_STAMP)
	$(NVTX_BUILD)
$(NVTX)/lib%.so: test/gpu/nvtx/%.c $(CUDA_STAMP)
	$(NVTX_BUILD) -fPIC -shared

endif
