# Two libraries that map their own memory, under the names of those that they stand for.

OWN_MAPPERS := $(BUILD)/test/own_mappers
TEST_PROGRAMS += $(OWN_MAPPERS)/libcuda.so.1 $(OWN_MAPPERS)/libc10.so

$(OWN_MAPPERS)/libcuda.so.1: test/programs/libmapping_driver.c
$(OWN_MAPPERS)/libc10.so: test/programs/libarena_c10.c
$(OWN_MAPPERS)/libcuda.so.1 $(OWN_MAPPERS)/libc10.so:
	$(call step,CC) $(COMPILE) $(LDFLAGS) -fPIC -fsemantic-interposition -shared \
	    -Wl,-soname,$(@F) $(filter %.c,$^) -o $@
