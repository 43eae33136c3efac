/* Breakdowns and gaps on seeded random events, against a count of every byte of a small device. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <stdlib.h>

#include "scripted_job.h"

#define BYTES 400 /* the addresses from 1, shared by the devices */
#define DEVICES 2
#define SLOTS 24
#define EVENTS 1500

static const char *const device_names[DEVICES] = {"cuda:0", "cuda:1"};
static const char *const probes[DEVICES] = {"torch:cuda:0", "tf:GPU_1_bfc"};

struct slot {
    uint64_t id, address, size; /* an id of 0 is an empty slot */
    int device;
    bool has_handle, is_segment;
};

struct world {
    struct scripted_job *job;
    struct slot blocks[SLOTS], tensors[SLOTS];
    ARRAY(struct breakdown) at_probes[DEVICES];
    uint64_t peaks[DEVICES];
    struct breakdown at_pool_peaks[DEVICES];
};

static uint64_t below(uint64_t limit)
{
    return (uint64_t)random() % limit;
}

static bool covers(const struct slot *slot, uint64_t address)
{
    return slot->id && slot->address && slot->address <= address &&
           address < slot->address + slot->size;
}

static struct slot *block_at(struct world *world, uint64_t address)
{
    for (int i = 0; i < SLOTS; i++) {
        if (covers(&world->blocks[i], address))
            return &world->blocks[i];
    }
    return NULL;
}

static bool tensor_at(const struct world *world, int device, uint64_t address)
{
    for (int i = 0; i < SLOTS; i++) {
        if (world->tensors[i].device == device && covers(&world->tensors[i], address))
            return true;
    }
    return false;
}

static struct breakdown count_bytes(struct world *world, int device)
{
    struct breakdown breakdown = {.time_us = world->job->now_us};
    const struct slot *previous = NULL;
    uint64_t gap = 0;

    for (int i = 0; i < SLOTS; i++) {
        const struct slot *block = &world->blocks[i];
        if (block->id && block->device == device) {
            breakdown.total_bytes += block->size;
            breakdown.unmapped_bytes += block->address ? 0 : block->size;
        }
    }
    for (uint64_t address = 1; address <= BYTES; address++) {
        const struct slot *block = block_at(world, address);
        bool in_gap = false;

        if (block && block->device == device) {
            bool used = tensor_at(world, device, address);
            in_gap = block->is_segment && !used;
            breakdown.other_bytes += !block->is_segment;
            breakdown.tensor_bytes += block->is_segment && used;
            breakdown.cached_bytes += in_gap;
        }
        bool joined = in_gap && previous &&
                      (block == previous || (block->has_handle && previous->has_handle));
        gap = joined ? gap + 1 : in_gap;
        if (gap > breakdown.largest_gap_bytes)
            breakdown.largest_gap_bytes = gap;
        previous = in_gap ? block : NULL;
    }
    return breakdown;
}

/* An address with room for this size, or 0. Multiples of 10 make many blocks touch. */
static uint64_t find_room(struct world *world, uint64_t size)
{
    uint64_t address = 1 + 10 * below((BYTES - size) / 10);

    for (uint64_t i = 0; i < size; i++) {
        if (block_at(world, address + i))
            return 0;
    }
    return address;
}

static void change_block(struct world *world, struct slot *block)
{
    if (block->id && block->has_handle && (!block->address || below(2))) {
        block->address = block->address ? 0 : find_room(world, block->size);
        block->is_segment = false;
        job_place(world->job, block->id, block->address);
    } else if (block->id) {
        job_free(world->job, block->id);
        block->id = 0;
    } else {
        struct slot made = {
            .size = 10 + 10 * below(3), .device = !below(4), .has_handle = below(2)};
        if (!made.has_handle && !(made.address = find_room(world, made.size)))
            return;
        made.id = job_make_at(world->job, device_names[made.device], made.address, made.size,
                              made.has_handle ? BLOCK_HAS_HANDLE : 0);
        *block = made;
    }
}

/* Tensors overlap each other, span blocks and outlive them, but never span two devices. */
static void change_tensor(struct world *world, struct slot *tensor)
{
    if (tensor->id) {
        job_free(world->job, tensor->id);
        tensor->id = 0;
        return;
    }

    uint64_t address = 1 + below(BYTES), most = 1 + below(below(4) ? 6 : 40);
    struct slot *block = block_at(world, address);
    if (!block)
        return;
    *tensor = (struct slot){.address = address, .device = block->device};
    while (tensor->size < most && block && block->device == tensor->device) {
        block->is_segment = true;
        block = block_at(world, address + ++tensor->size);
    }
    tensor->id = job_make_at(world->job, below(3) ? "pool:any" : probes[tensor->device], address,
                             tensor->size, 0);
}

static struct breakdown observe(struct world *world, int device, uint64_t events_per_probe)
{
    struct breakdown breakdown = count_bytes(world, device);

    if (breakdown.total_bytes > world->peaks[device])
        world->peaks[device] = breakdown.total_bytes;
    if (breakdown.tensor_bytes > world->at_pool_peaks[device].tensor_bytes)
        world->at_pool_peaks[device] = breakdown;
    if (!below(events_per_probe) && world->at_probes[device].count < MAX_LISTED_FAILURES) {
        job_fail(world->job, probes[device], 1);
        ARRAY_PUSH(world->at_probes[device], breakdown);
    }
    return breakdown;
}

static void assert_same(const struct breakdown *found, const struct breakdown *expected)
{
    assert_int_equal(found->time_us, expected->time_us);
    assert_int_equal(found->total_bytes, expected->total_bytes);
    assert_int_equal(found->tensor_bytes, expected->tensor_bytes);
    assert_int_equal(found->cached_bytes, expected->cached_bytes);
    assert_int_equal(found->other_bytes, expected->other_bytes);
    assert_int_equal(found->unmapped_bytes, expected->unmapped_bytes);
    assert_int_equal(found->largest_gap_bytes, expected->largest_gap_bytes);
}

static void check_seed(unsigned seed)
{
    struct world world = {.job = job_start((struct scope){0})};
    struct breakdown history[EVENTS][DEVICES];

    srandom(seed);
    for (int device = 0; device < DEVICES; device++)
        job_gauge(world.job, device_names[device], GAUGE_CAPACITY, BYTES);
    for (; world.job->now_us < EVENTS; world.job->now_us++) {
        if (below(4))
            change_tensor(&world, &world.tensors[below(SLOTS)]);
        else
            change_block(&world, &world.blocks[below(SLOTS)]);
        for (int device = 0; device < DEVICES; device++)
            history[world.job->now_us][device] = observe(&world, device, seed % 2 ? 3 : 100);
    }

    struct model *model = job_finish(world.job);
    for (int i = 0; i < DEVICES; i++) {
        const struct device_model *device = &model->processes.items[0].devices.items[i];
        const struct space_model *probe = space_of(model, probes[i]);

        assert_int_equal(device->at_peak.total_bytes, world.peaks[i]);
        assert_same(&device->at_peak, &history[device->at_peak.time_us][i]);
        assert_same(&device->at_pool_peak, &world.at_pool_peaks[i]);
        assert_int_equal(probe->failures.count, world.at_probes[i].count);
        for (size_t j = 0; j < world.at_probes[i].count; j++)
            assert_same(&probe->failures.items[j].gpu_state.breakdown,
                        &world.at_probes[i].items[j]);
        free(world.at_probes[i].items);
    }
    model_free(model);
}

static void breakdowns_and_gaps_equal_a_count_of_every_byte(void **state)
{
    (void)state;
    for (unsigned seed = 1; seed <= 12; seed++)
        check_seed(seed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(breakdowns_and_gaps_equal_a_count_of_every_byte),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
