/* Sites are paired in several passes, from the strongest evidence to the weakest: the line's text,
 * its totals, and its position among the lines of its function. The text alone is not enough,
 * because the base run's files have usually been edited, so that their text is unknown. */
#include "query/matching.h"

#include <stdlib.h>

#define NO_PARTNER SIZE_MAX

/* The largest table that an alignment may use. Beyond it, as in a stripped library whose sites all
 * lack a function, only identical sites are paired. */
#define MOST_CELLS (1U << 22)

/* Whether both lines' texts are known, and differ by more than a small edit. */
static bool sources_conflict(const struct site *a, const struct site *b)
{
    if (!a->source || !b->source)
        return false;

    size_t a_length = strlen(a->source), b_length = strlen(b->source);
    size_t shorter = a_length < b_length ? a_length : b_length, head = 0, tail = 0;
    while (head < shorter && a->source[head] == b->source[head])
        head++;
    while (head + tail < shorter &&
           a->source[a_length - 1 - tail] == b->source[b_length - 1 - tail])
        tail++;
    /* Lines that assign to the same name never conflict, however the rest has changed. */
    return head < strcspn(a->source, "=") && 3 * (head + tail) < 2 * shorter;
}

static float ratio_of(uint64_t a, uint64_t b)
{
    return a == b ? 1 : a < b ? (float)a / (float)b : (float)b / (float)a;
}

static uint64_t mean_size(const struct tally *blocks)
{
    return blocks->count ? blocks->bytes / blocks->count : 0;
}

static bool same_place(const struct site *a, const struct site *b)
{
    return a->line == b->line && a->offset == b->offset;
}

/* Scores how likely two rows are to be the same line. A change of batch size keeps a line's number
 * of blocks, and a change in the number of steps keeps their size, so either counts. */
static float similarity(const struct site_row *a, const struct site_row *b)
{
    const struct tally *x = &a->share.allocations, *y = &b->share.allocations;
    float score = ratio_of(x->count, y->count) + ratio_of(mean_size(x), mean_size(y));

    if (sources_conflict(&a->site, &b->site))
        return 0;
    score += (float)(2 * (x->count == y->count) + 2 * (mean_size(x) == mean_size(y)) +
                     same_place(&a->site, &b->site) + (a->site.source && b->site.source));
    return score >= 1 || !site_is_known(&a->site) ? score : 0;
}

static void pair_equal_places(size_t *partners, const struct site_row *const *base,
                              size_t base_count, const struct site_row *const *now,
                              size_t now_count)
{
    for (size_t i = 0, k = 0; i < base_count && k < now_count;) {
        int order = site_compare(&base[i]->site, &now[k]->site);
        if (!order)
            partners[i] = k;
        i += order <= 0;
        k += order >= 0;
    }
}

static float larger(float a, float b)
{
    return a > b ? a : b;
}

/* Pairs the lines of two versions of one function, keeping their order. Both arrays must be sorted
 * by line, and neither may be empty. Returns, for each row of `base`, an index into `now` or
 * NO_PARTNER. The caller frees the result. */
static size_t *align_lines(const struct site_row *const *base, size_t base_count,
                           const struct site_row *const *now, size_t now_count)
{
    size_t *partners = must_calloc(base_count, sizeof(*partners)), width = now_count + 1;

    for (size_t i = 0; i < base_count; i++)
        partners[i] = NO_PARTNER;
    if (base_count * width > MOST_CELLS) {
        pair_equal_places(partners, base, base_count, now, now_count);
        return partners;
    }

    /* best[i * width + k] is the score of the best pairing of the lines from i and from k on. */
    float *best = must_calloc((base_count + 1) * width, sizeof(*best));
    for (size_t i = base_count; i--;) {
        for (size_t k = now_count; k--;) {
            float *cell = &best[i * width + k];
            *cell =
                larger(larger(cell[1], cell[width]), cell[width + 1] + similarity(base[i], now[k]));
        }
    }
    for (size_t i = 0, k = 0; i < base_count && k < now_count;) {
        const float *cell = &best[i * width + k];
        if (*cell == cell[1])
            k++;
        else if (*cell == cell[width])
            i++;
        else
            partners[i++] = k++;
    }
    free(best);
    return partners;
}

struct unpaired_site {
    const struct site_row *row;
    const char *file; /* the file's name, or "" if only one run has that file, as after a rename */
    bool is_base, is_paired;
};

struct unpaired_sites {
    ARRAY(struct unpaired_site) list;
};

/* What two sites must have in common, besides their file, to be paired in one pass. */
struct match_criteria {
    bool function, source, totals;
    bool in_order; /* pair them by alignment, even if the runs have different numbers of them */
};

static const struct match_criteria passes[] = {
    {.function = true, .source = true},   {.source = true}, {.function = true, .totals = true},
    {.function = true, .in_order = true}, {.totals = true},
};

static const char *file_of(const struct site *site)
{
    return site->file ? file_name_of(site->file) : site->library ? file_name_of(site->library) : "";
}

static struct names files_of(const struct sites *sites)
{
    struct names files = {0};

    for (size_t i = 0; i < sites->rows.count; i++)
        names_index(&files, file_of(&sites->rows.items[i].site));
    return files;
}

static void add_unpaired(struct unpaired_sites *all, const struct sites *own,
                         const struct sites *other, bool is_base)
{
    struct names files = files_of(other);
    size_t others = files.texts.count;

    for (size_t i = 0; i < own->rows.count; i++) {
        const struct site_row *row = &own->rows.items[i];
        const char *file = file_of(&row->site);

        /* The row for blocks without a stack must match only its counterpart, and no file is named
         * "/". */
        if (!site_is_known(&row->site))
            file = "/";
        else if (names_index(&files, file) >= others)
            file = "";
        ARRAY_PUSH(all->list, (struct unpaired_site){row, file, is_base, false});
    }
    names_clear(&files);
}

static int compare_site_texts(const char *a, const char *b)
{
    return strcmp(a ? a : "", b ? b : "");
}

static int compare_by_criteria(const struct unpaired_site *a, const struct unpaired_site *b,
                               const struct match_criteria *criteria)
{
    const struct site_row *x = a->row, *y = b->row;
    int order = strcmp(a->file, b->file);

    if (!order && criteria->function)
        order = compare_site_texts(x->site.function, y->site.function);
    if (!order && criteria->source)
        order = compare_site_texts(x->site.source, y->site.source);
    if (!order && criteria->totals)
        order = memcmp(&x->share.allocations, &y->share.allocations, sizeof(struct tally));
    return order;
}

static int by_criteria_then_site(const void *left, const void *right, void *criteria)
{
    const struct unpaired_site *a = left, *b = right;
    int order = compare_by_criteria(a, b, criteria);

    if (!order)
        order = (int)b->is_base - (int)a->is_base;
    return order ? order : site_compare(&a->row->site, &b->row->site);
}

static void pair(struct site_pairs *pairs, struct unpaired_site *base, struct unpaired_site *now)
{
    base->is_paired = now->is_paired = true;
    ARRAY_PUSH(pairs->list, (struct site_pair){base->row, now->row});
}

static void pair_in_order(struct site_pairs *pairs, struct unpaired_site *group, size_t bases,
                          size_t count)
{
    const struct site_row **rows = must_calloc(count, sizeof(struct site_row *));

    for (size_t i = 0; i < count; i++)
        rows[i] = group[i].row;

    size_t *partners = align_lines(rows, bases, rows + bases, count - bases);
    for (size_t i = 0; i < bases; i++) {
        if (partners[i] != NO_PARTNER)
            pair(pairs, &group[i], &group[bases + partners[i]]);
    }
    free(partners);
    free(rows);
}

/* The base run's sites come first in the group. */
static void pair_group(struct site_pairs *pairs, struct unpaired_site *group, size_t count,
                       const struct match_criteria *criteria)
{
    size_t bases = 0;

    while (bases < count && group[bases].is_base)
        bases++;
    if (!bases || bases == count || (criteria->source && !group->row->site.source))
        return;
    if (criteria->in_order) {
        pair_in_order(pairs, group, bases, count);
        return;
    }
    for (size_t i = 0; 2 * bases == count && i < bases; i++) {
        if (!sources_conflict(&group[i].row->site, &group[bases + i].row->site))
            pair(pairs, &group[i], &group[bases + i]);
    }
}

static void run_pass(struct site_pairs *pairs, struct unpaired_sites *all,
                     struct match_criteria criteria)
{
    struct unpaired_site *list = all->list.items;
    size_t count = all->list.count, left = 0;

    qsort_r(list, count, sizeof(*list), by_criteria_then_site, &criteria);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && compare_by_criteria(&list[first], &list[end], &criteria) == 0)
            end++;
        pair_group(pairs, &list[first], end - first, &criteria);
    }
    for (size_t i = 0; i < count; i++) {
        if (!list[i].is_paired)
            list[left++] = list[i];
    }
    all->list.count = left;
}

struct site_pairs match_sites(const struct sites *base, const struct sites *now)
{
    struct site_pairs pairs = {0};
    struct unpaired_sites all = {0};

    add_unpaired(&all, base, now, true);
    add_unpaired(&all, now, base, false);
    for (size_t i = 0; all.list.count && i < COUNT_OF(passes); i++)
        run_pass(&pairs, &all, passes[i]);
    for (size_t i = 0; i < all.list.count; i++) {
        const struct unpaired_site *alone = &all.list.items[i];
        ARRAY_PUSH(pairs.list, alone->is_base ? (struct site_pair){alone->row, NULL}
                                              : (struct site_pair){NULL, alone->row});
    }
    free(all.list.items);
    return pairs;
}
