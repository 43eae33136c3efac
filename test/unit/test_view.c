/* Escaping, units, and the summary's bounds. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <locale.h>
#include <stdlib.h>

#include "base/units.h"
#include "model/findings.h"
#include "model/resident.h"
#include "query/focus.h"
#include "scripted_job.h"
#include "text/text.h"

static void use_locale(const char *name)
{
    assert_non_null(setlocale(LC_CTYPE, name));
}

static void check(char *(*convert)(const char *), const char *text, const char *expected)
{
    char *converted = convert(text);

    assert_string_equal(converted, expected);
    free(converted);
}

static void unsafe_characters_are_escaped(void **state)
{
    (void)state;
    use_locale("C.UTF-8");
    check(text_escaped, "a\x1b[2J\n\t\x7f", "a\\x1b[2J\\n\\t\\x7f");
    check(text_escaped, "é 学", "é 学");
    check(text_escaped, "\xc2\x9b|\xe2\x80\x8f", "\\u009b|\\u200f");
    check(text_escaped, "\xff|\xc0\xaf|\xed\xa0\x80|\xf4\x90\x80\x80|\xe5\xad",
          "\\xff|\\xc0\\xaf|\\xed\\xa0\\x80|\\xf4\\x90\\x80\\x80|\\xe5\\xad");
    use_locale("C");
    check(text_escaped, "é", "\\xc3\\xa9");
}

static void words_are_quoted_for_a_shell(void **state)
{
    (void)state;
    use_locale("C.UTF-8");
    check(text_shell_quoted, "runs/trace.1.zst", "runs/trace.1.zst");
    check(text_shell_quoted, "", "''");
    check(text_shell_quoted, "a $b", "'a $b'");
    check(text_shell_quoted, "it's\\\n", "$'it\\'s\\\\\\n'");
    check(text_shell_quoted, "\xff", "$'\\xff'");
}

static void text_is_cut_by_columns(void **state)
{
    (void)state;
    use_locale("C.UTF-8");
    assert_int_equal(text_width("学e\xcc\x81"), 3);
    assert_string_equal(phrase_of("学学学学", 8).text, "学学学学");
    assert_string_equal(phrase_of("学学学学学", 8).text, "学学...");
}

static void numbers_round_into_the_right_unit(void **state)
{
    (void)state;
    assert_string_equal(show_bytes(1023).text, "1023 B");
    assert_string_equal(show_bytes(1536).text, "1.50 KiB");
    assert_string_equal(show_bytes(10239).text, "10.0 KiB");
    assert_string_equal(show_bytes((1 << 20) - 1).text, "1.00 MiB");
    assert_string_equal(show_bytes(UINT64_MAX).text, "16.0 EiB");
    assert_string_equal(show_count(1234567).text, "1,234,567");
    assert_string_equal(show_short_count(9999999999).text, "1.00e10");
    assert_string_equal(show_duration(999999).text, "1.00 s");
    assert_string_equal(show_duration(190000000).text, "3 min 10 s");
    assert_string_equal(show_duration(UINT64_C(32700000000)).text, "9 h 05 min");
    assert_string_equal(show_share(1, 1000).text, "<1%");
    assert_string_equal(show_share(999, 1000).text, ">99%");
    assert_string_equal(show_share(7, 7).text, "100%");
}

static void the_process_with_steps_and_its_device_lead(void **state)
{
    (void)state;
    struct scripted_job *job = job_start((struct scope){0});

    job_make(job, "host", 1 << 30);
    job_end_process(job, END_EXEC);
    job_spawn(job, 100, "/bin/launcher");
    job_spawn(job, 101, "trainer");
    job_begin_step(job, "train");
    job_make(job, "host", 2000);
    job_make(job, "cuda:0", 1000);

    struct model *model = job_finish(job);
    struct focus focus = focus_on(model);
    assert_string_equal(program_of(focus.main.process), "trainer");
    assert_string_equal(focus.main.space->name, "cuda:0");
    assert_string_equal(program_of(focus.root), "launcher");
    focus_clear(&focus);
    model_free(model);
}

static void check_order(struct scripted_job *job, const char *expected)
{
    struct model *model = job_finish(job);
    struct focus focus = focus_on(model);
    struct phrase order = {""};

    for (size_t i = 0; i < focus.spaces.count; i++)
        order = phrase_format("%s%s%s", order.text, i ? " " : "", focus.spaces.items[i]->name);
    assert_string_equal(order.text, expected);
    focus_clear(&focus);
    model_free(model);
}

static void the_scarcest_memory_is_on_top_and_address_space_last(void **state)
{
    (void)state;
    struct scripted_job *job = job_start((struct scope){0});

    job_make(job, "mmap", 1 << 30);
    job_make(job, "shm", 1 << 29);
    job_make(job, "host", 90000);
    job_make(job, "torch:cpu", 30000);
    job_make(job, "pinned", 500);
    job_make(job, "managed", 50);
    job_make_at(job, "cuda:0", 10000, 2000, 0);
    job_make_at(job, "torch:cuda:0", 10000, 100, 0);
    job_make_at(job, "cuda:1", 20000, 1000, 0);
    job_make_at(job, "tf:GPU_1_bfc", 20000, 900, 0);
    check_order(job,
                "torch:cuda:0 cuda:0 tf:GPU_1_bfc cuda:1 managed torch:cpu host pinned mmap shm");
}

static void a_pool_that_explains_little_does_not_lead(void **state)
{
    (void)state;
    struct scripted_job *job = job_start((struct scope){0});

    job_make(job, "host", 90000);
    job_make(job, "torch:cpu", 30);
    job_make_at(job, "cuda:0", 10000, 200, 0);
    job_make_at(job, "torch:cuda:0", 10000, 100, 0);
    job_make_at(job, "cuda:0", 20000, 9000, 0);
    check_order(job, "cuda:0 torch:cuda:0 host torch:cpu");
}

static void the_summary_tells_what_is_not_plain_memory(void **state)
{
    (void)state;
    struct scripted_job *job = job_start((struct scope){0});

    job_begin_step(job, "train");
    job_make_at(job, "cuda:0", 0, 2048, BLOCK_ESTIMATED | BLOCK_HAS_HANDLE);
    job_make_at(job, "pinned", 4096, 4096, BLOCK_REGISTERED);
    job_make(job, "shm", 4096);
    notices_add(&job->current->ledger.notices, false, "The arrays\x1b cannot be seen.");

    struct model *model = job_finish(job);
    char *text = summary_of(model);
    assert_non_null(strstr(text, "GPU 0 memory (cuda:0) peaked at an estimated 2.00 KiB"));
    assert_non_null(strstr(text, " ~2.00 KiB"));
    assert_null(strstr(text, "~4.00 KiB"));
    assert_non_null(strstr(text, "Do not add the rows up: memory that was pinned later"));
    assert_non_null(strstr(text, "address space; not all of it is RAM"));
    assert_non_null(strstr(text, "Note: The arrays\\x1b cannot be seen."));
    free(text);
    model_free(model);
}

static void crowd_devices(struct scripted_job *job)
{
    for (uint64_t i = 0; i < 12; i++) {
        struct phrase device = phrase_format("cuda:%d", (int)i * 10000000);
        struct phrase pool = phrase_format("torch:%s", device.text);

        job_gauge(job, device.text, GAUGE_CAPACITY, UINT64_C(1023) << 50);
        job_gauge(job, device.text, GAUGE_RESERVED, 1023);
        job_make_at(job, device.text, 0, 1023, BLOCK_HAS_HANDLE);
        job_make_at(job, device.text, 0, 1023 << 20, BLOCK_HAS_HANDLE | BLOCK_ESTIMATED);
        job_make_at(job, device.text, (i + 1) << 32, 1023 << 20, 0);
        job->mark = i + 1;
        job_make_at(job, pool.text, (i + 1) << 32, 1023, 0);
        job_reach(job, i + 1, job->now_us + 1234);
        job_fail(job, pool.text, 1023);
        notices_add(&job->current->ledger.notices, false, phrase_format("%0400d", (int)i).text);
    }
    job_make_at(job, "pinned", 4096, 4096, BLOCK_REGISTERED);
}

/* Everything that takes rows or columns, at once. */
static struct model *crowded_run(int steps, bool on_devices)
{
    static const char wide[] = "学学学学学学学学学学学学学学学学学学学学学学学学学学学学学学\x1b\n";
    struct scripted_job *job =
        (on_devices ? job_start_on_gpu_clock : job_start)((struct scope){.min_size = 1});

    job_end_process(job, END_KILLED);
    for (uint32_t pid = 4000000; pid < 4000040; pid++) {
        job_spawn(job, pid, phrase_format("%u%s", pid, wide).text);
        job_make(job, "host", 1);
        job_end_process(job, pid % 2 ? END_KILLED : END_RUNNING);
    }
    job_spawn(job, 4100000, wide);
    job_resume(job);
    if (on_devices)
        crowd_devices(job);
    for (int i = 0; i < 30; i++) {
        struct phrase pool = phrase_format("pool:%d%s", i, wide);
        job_make(job, pool.text, 1);
        job_make(job, pool.text, UINT64_C(1023) << 50);
        job_fail(job, pool.text, UINT64_MAX);
        job->now_us += 1000000000;
    }
    for (int step = 0; step < steps; step++) {
        job_begin_step(job, phrase_format("%d%s", step % 3, wide).text);
        job_make(job, phrase_format("pool:0%s", wide).text, 1000);
    }
    job->outcome.complete = false;
    warnings_add(&job->outcome.warnings,
                 (struct warning){WARNING_LOSS_NOTICE,
                                  .detail = "A long warning that goes on for more than one row of "
                                            "the screen, and then for a good part of another."});
    job_end_process(job, END_KILLED);
    return job_finish(job);
}

static void check_fit(const struct model *model)
{
    char *text = summary_of(model);
    size_t rows = 0;

    assert_null(strchr(text, '\x1b'));
    assert_non_null(strstr(text, "Next: memtrace report"));
    for (char *rest = text, *row; (row = strsep(&rest, "\n")) && rest; rows++)
        assert_in_range(text_width(row), 0, 100);
    assert_in_range(rows, 20, 35);
    free(text);
}

static void the_summary_always_fits(void **state)
{
    (void)state;
    for (int steps = 0; steps < 100000; steps = 10 * steps + 1) {
        for (int on_devices = 0; on_devices <= 1; on_devices++) {
            struct model *model = crowded_run(steps, on_devices);

            use_locale("C.UTF-8");
            check_fit(model);
            use_locale("C");
            check_fit(model);
            model_free(model);
        }
    }
}

static void too_much_trouble_drops_the_last_sections(void **state)
{
    (void)state;
    struct model *model = crowded_run(11, true);
    struct process_model *process = &model->processes.items[model->processes.count - 1];

    process->resident = must_calloc(1, sizeof(*process->resident));
    process->resident->oom_killed = true;
    for (int i = 0; i < 2; i++) {
        finding_add(process, &(struct finding){
                                 .kind = "long",
                                 .space = "host",
                                 .site = {.function = "train"},
                                 .what = phrase_format("%0350d", i),
                                 .blame = "see",
                                 .advice = "advice that is long enough to fill more than one row "
                                           "of the screen, and then a good part of the next",
                             });
    }
    use_locale("C.UTF-8");
    check_fit(model);

    char *text = summary_of(model);
    assert_non_null(strstr(text, "out-of-memory killer"));
    assert_non_null(strstr(text, "Try advice that"));
    assert_non_null(strstr(text, "The rest does not fit"));
    free(text);
    model_free(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(unsafe_characters_are_escaped),
        cmocka_unit_test(words_are_quoted_for_a_shell),
        cmocka_unit_test(text_is_cut_by_columns),
        cmocka_unit_test(numbers_round_into_the_right_unit),
        cmocka_unit_test(the_process_with_steps_and_its_device_lead),
        cmocka_unit_test(the_scarcest_memory_is_on_top_and_address_space_last),
        cmocka_unit_test(a_pool_that_explains_little_does_not_lead),
        cmocka_unit_test(the_summary_tells_what_is_not_plain_memory),
        cmocka_unit_test(the_summary_always_fits),
        cmocka_unit_test(too_much_trouble_drops_the_last_sections),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
