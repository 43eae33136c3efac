#include "symbols/listings.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/affixes.h"
#include "base/sources.h"

struct named_file named_file_open(const char *path)
{
    return (struct named_file){path, realpath(path, NULL), source_read(path)};
}

void named_file_clear(struct named_file *named)
{
    free(named->real_path);
    source_clear(&named->source);
}

static bool is_in_place(const struct named_file *named, const char *recorded_path)
{
    char *real_path = named->real_path ? realpath(recorded_path, NULL) : NULL;
    bool same = strcmp(real_path ? real_path : recorded_path,
                       real_path ? named->real_path : named->path) == 0;

    free(real_path);
    return same;
}

static bool ends_with_path(const char *path, const char *ending)
{
    while (starts_with(ending, "./"))
        ending += 2;

    size_t length = strlen(path), ending_length = strlen(ending);
    if (ending_length > length)
        return false;

    const char *start = path + length - ending_length;
    return strcmp(start, ending) == 0 && (start == path || start[-1] == '/');
}

enum file_match file_match_of(const struct named_file *named, const char *recorded_path,
                              struct source_evidence evidence)
{
    const char *name = file_name_of(recorded_path);
    bool same_name = strcmp(name, file_name_of(named->path)) == 0 ||
                     (named->real_path && strcmp(name, file_name_of(named->real_path)) == 0);
    bool same_content = evidence.checksum && evidence.checksum == named->source.checksum;

    if ((same_name || same_content) && is_in_place(named, recorded_path))
        return MATCH_PATH;
    if (same_content)
        return MATCH_CONTENT;
    if (!same_name)
        return MATCH_NONE;
    if (!named->real_path && !ends_with_path(recorded_path, named->path))
        return MATCH_NONE;
    if (!named->real_path)
        return is_installed_source(recorded_path) ? MATCH_NAME : MATCH_PATH_END;

    /* The same name is not enough: the user's utils.py is not PyTorch's, nor is it the utils.py of
     * another folder that still exists. */
    if (is_installed_source(recorded_path) != is_installed_source(named->real_path))
        return MATCH_NONE;
    if (*recorded_path != '/' || access(recorded_path, F_OK) != 0)
        return MATCH_NAME;

    struct source_file recorded = source_read(recorded_path);
    bool is_copy = !recorded.problem && recorded.checksum == named->source.checksum;
    source_clear(&recorded);
    return is_copy ? MATCH_CONTENT : MATCH_NONE;
}

static void copy_text(struct listing *listing, const struct source_file *source,
                      struct names *names)
{
    listing->problem = source->problem ? names_copy(names, source->problem) : NULL;
    for (size_t i = 0; i < source->lines.count; i++) {
        char *line = with_tabs_expanded(source->lines.items[i]);

        ARRAY_PUSH(listing->text, names_copy(names, line));
        free(line);
    }
}

struct listing *listing_new(const struct named_file *named, const char *recorded_path,
                            struct source_evidence evidence, struct names *names)
{
    struct listing *listing = must_calloc(1, sizeof(*listing));
    struct source_file recorded = source_read(recorded_path);
    const struct source_file *shown = named->real_path ? &named->source : &recorded;

    listing->recorded_path = recorded_path;
    listing->path = named->real_path ? names_copy(names, named->path) : recorded_path;
    listing->has_moved = named->real_path && !is_in_place(named, recorded_path);

    /* A copy's modification time proves nothing, but that of its original does. */
    bool is_copy = !recorded.problem && recorded.checksum == shown->checksum;
    if (listing->has_moved && !is_copy)
        evidence.final_us = 0;
    listing->state = source_judge(is_copy ? &recorded : shown, evidence);
    copy_text(listing, shown, names);
    source_clear(&recorded);
    return listing;
}

struct cached_source {
    uint64_t key; /* the address of its path */
    struct source_evidence evidence;
    struct listing *listing;
};

struct listing *source_cache_listing(struct source_cache *source_cache, const char *path,
                                     struct source_evidence evidence, struct names *names)
{
    struct cached_source *file =
        MAP_INSERT(struct cached_source, &source_cache->files, (uintptr_t)path);
    struct listing *copy = must_calloc(1, sizeof(*copy));

    /* The file may have been edited between two processes. */
    if (!file->listing || file->evidence.checksum != evidence.checksum ||
        file->evidence.final_us != evidence.final_us) {
        listing_free(file->listing);
        file->evidence = evidence;
        file->listing = listing_new(&(struct named_file){.path = path}, path, evidence, names);
        file->listing->text_sharers = must_calloc(1, sizeof(size_t));
    }
    *copy = *file->listing;
    ++*copy->text_sharers;
    return copy;
}

void source_cache_clear(struct source_cache *source_cache)
{
    MAP_FOR_EACH(struct cached_source, file, &source_cache->files)
        listing_free(file->listing);
    map_clear(&source_cache->files);
}
