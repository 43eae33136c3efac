# Lazy binding takes kilobytes of stack, which would hide what the hooks take.
$(BUILD)/test/stack_need: private PROGRAM_FLAGS += -Wl,-z,now
