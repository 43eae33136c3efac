$(BUILD)/test/static_holder: private PROGRAM_FLAGS += -static
