# The test programs that are linked in a way of their own. `private` keeps the flags from their
# prerequisites.

$(BUILD)/test/static_relay: private PROGRAM_FLAGS += -static
$(BUILD)/test/plugin_host: private PROGRAM_FLAGS += -rdynamic
$(BUILD)/test/libown_mallocx.so: private PROGRAM_FLAGS += -fsemantic-interposition
$(BUILD)/test/libloader_plugin.so: private PROGRAM_FLAGS += -Wl,-rpath,'$$ORIGIN'
$(addprefix $(BUILD)/test/,operators liboperators.so replaced_operators): \
    private PROGRAM_FLAGS += -fsized-deallocation

$(BUILD)/test/liblinked_plugin.so: test/programs/liblinked_plugin.c $(LIBRARY)
	$(call step,CC) $(COMPILE) $(LDFLAGS) -fPIC -shared $< -L$(BUILD)/lib -lmemtrace -o $@

$(BUILD)/test/linked_through_plugin: test/programs/linked_through_plugin.c \
    $(BUILD)/test/liblinked_plugin.so
	$(call step,CC) $(COMPILE) $(LDFLAGS) $< -L$(@D) -llinked_plugin \
	    -Wl,-rpath,'$$ORIGIN',-rpath-link,$(BUILD)/lib -o $@
