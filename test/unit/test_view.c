/* Escaping, units, and the summary's bounds. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <locale.h>
#include <stdlib.h>

#include "analysis/focus.h"
#include "scripted_job.h"
#include "view/summary.h"
#include "view/units.h"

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
    assert_string_equal(program_of(focus.lead.process), "trainer");
    assert_string_equal(focus.lead.space->name, "cuda:0");
    assert_string_equal(program_of(focus.root), "launcher");
    focus_clear(&focus);
    model_free(model);
}

/* Everything that takes rows or columns, at once. */
static struct model *crowded_run(int steps)
{
    static const char wide[] = "学学学学学学学学学学学学学学学学学学学学学学学学学学学学学学\x1b\n";
    struct scripted_job *job = job_start((struct scope){.min_size = 1});

    job_end_process(job, END_KILLED);
    for (uint32_t pid = 4000000; pid < 4000040; pid++) {
        job_spawn(job, pid, phrase_format("%u%s", pid, wide).text);
        job_make(job, "host", 1);
        job_end_process(job, pid % 2 ? END_KILLED : END_RUNNING);
    }
    job_spawn(job, 4100000, wide);
    job_resume(job);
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
    ARRAY_PUSH(job->outcome.warnings,
               (char *)"A long warning that goes on for more than one row "
                       "of the screen, and then for a good part of another.");
    job_end_process(job, END_KILLED);
    return job_finish(job);
}

static void check_fit(const struct model *model)
{
    char *text;
    size_t size, rows = 0;
    FILE *out = open_memstream(&text, &size);

    print_summary(out, model, "trace.zst");
    fclose(out);
    assert_null(strchr(text, '\x1b'));
    assert_non_null(strstr(text, "Next: memtrace-report"));
    for (char *rest = text, *row; (row = strsep(&rest, "\n")) && rest; rows++)
        assert_in_range(text_width(row), 0, 100);
    assert_in_range(rows, 20, 35);
    free(text);
}

static void the_summary_always_fits(void **state)
{
    (void)state;
    for (int steps = 0; steps < 100000; steps = 10 * steps + 1) {
        struct model *model = crowded_run(steps);

        use_locale("C.UTF-8");
        check_fit(model);
        use_locale("C");
        check_fit(model);
        model_free(model);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(unsafe_characters_are_escaped),
        cmocka_unit_test(words_are_quoted_for_a_shell),
        cmocka_unit_test(text_is_cut_by_columns),
        cmocka_unit_test(numbers_round_into_the_right_unit),
        cmocka_unit_test(the_process_with_steps_and_its_device_lead),
        cmocka_unit_test(the_summary_always_fits),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
