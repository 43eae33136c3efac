# The programs whose stacks are compared, as different compiler flags lay them out.

CALL_PATHS_FLAGS_unoptimised := -O0
CALL_PATHS_FLAGS_frame_pointers := -O3 -fno-omit-frame-pointer
CALL_PATHS_FLAGS_fixed_address := -Os -fno-pie -no-pie -Wl,--build-id=none
CALL_PATHS := $(addprefix $(BUILD)/test/call_paths_,unoptimised frame_pointers fixed_address)

$(CALL_PATHS): $(BUILD)/test/call_paths_%: test/programs/call_paths.c
	$(call step,CC) $(COMPILE) $(PROGRAM_FLAGS) $(CALL_PATHS_FLAGS_$*) $(LDFLAGS) $< -o $@

$(BUILD)/test/libcall_back_wide.so: test/programs/libcall_back.c
	$(call step,CC) $(COMPILE) $(LDFLAGS) -DFRAME_BYTES=80 -fPIC -shared $< -o $@

TEST_PROGRAMS += $(CALL_PATHS) $(BUILD)/test/libcall_back_wide.so
