$(BUILD)/test/new_tensors: test/programs/new_tensors.c $(BUILD)/test/libnew_tensors.so
	$(call step,CC) $(COMPILE) $(LDFLAGS) $< -L$(@D) -lnew_tensors '-Wl,-rpath,$$ORIGIN' -o $@
