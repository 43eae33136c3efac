#include "model/site.h"

#include "base/names.h"
#include "base/sorting.h"

int site_compare(const struct site *a, const struct site *b)
{
    int order = compare_texts(a->file, b->file);

    if (!order)
        order = compare_numbers(a->line, b->line);
    if (!order)
        order = compare_texts(a->function, b->function);
    if (!order)
        order = compare_texts(a->library, b->library);
    return order ? order : compare_numbers(a->offset, b->offset);
}

uint64_t site_hash(const struct site *site)
{
    const uint64_t words[] = {(uintptr_t)site->function, (uintptr_t)site->file,
                              (uintptr_t)site->library, site->line, site->offset};

    return hash_bytes(words, sizeof(words));
}

const char *file_name_of(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? slash + 1 : path;
}
