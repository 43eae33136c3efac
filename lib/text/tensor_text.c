#include "text/tensor_text.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

#define ELLIPSIS "..."

struct phrase shape_phrase(const char *dtype, const char *shape, int columns)
{
    if (!shape)
        return phrase_of("(shape unknown)", columns);

    char *text = must_format("%s[", dtype);
    while (*shape) {
        int length = (int)strcspn(shape, ",");

        append_format(&text, "%.*s%s", length, shape, shape[length] ? ", " : "");
        shape += length + (shape[length] != '\0');
    }
    append_format(&text, "]");

    struct phrase phrase = phrase_of(text, columns);
    free(text);
    return phrase;
}

const char *role_label(enum role role)
{
    return role == ROLE_OPTIMIZER ? "optimizer state" : role_name(role);
}

const char *tensor_label(enum role role, enum tensor_kind kind)
{
    switch (kind) {
    case TENSOR_BUFFER:
        return "buffers";
    case TENSOR_BUCKET:
        return "DDP buckets";
    case TENSOR_KV_CACHE:
        return "KV cache";
    case TENSOR_PARAMETER_COPY:
        return "weight copies";
    case TENSOR_EVALUATION_OUTPUT:
        return "evaluation outputs";
    default:
        return role_label(role);
    }
}

/* The end of a path names the layer, and its first part tells an encoder from a decoder. So the
 * middle goes first, and then the beginning. */
static struct phrase path_phrase(const char *path, int columns)
{
    char *whole = text_escaped(path);
    const char *last_dot = strrchr(whole, '.');
    struct phrase phrase = phrase_of(path, columns);

    if (last_dot && text_width(whole) > columns) {
        const char *tail = strchr(whole, '.') + 1;
        struct phrase head = phrase_format("%.*s", (int)(tail - 1 - whole), whole);
        int room = columns - (int)strlen(ELLIPSIS);

        if (text_width(head.text) + text_width(last_dot + 1) > room)
            head = (struct phrase){""};
        while (tail <= last_dot && text_width(head.text) + text_width(tail) > room)
            tail = strchr(tail, '.') + 1;
        phrase = text_width(tail) <= room ? phrase_format("%s" ELLIPSIS "%s", head.text, tail)
                                          : phrase_of(strrchr(path, '.') + 1, columns);
    }
    free(whole);
    return phrase;
}

struct phrase module_phrase(const char *model, const char *path, int columns)
{
    if (!path)
        return phrase_of("(no module)", columns);
    if (!model)
        return path_phrase(path, columns);

    /* Two models of one class differ only in the number at the end of their names. */
    const char *number = strstr(model, " #");
    struct phrase suffix = phrase_of(number ? number : "", columns / 3);
    struct phrase tail = *path ? path_phrase(path, columns) : (struct phrase){""};
    int room = columns;
    if (*path) {
        room -= (int)strlen(": ") + text_width(tail.text);
        room = room > columns / 2 ? room : columns / 2;
    }
    struct phrase class_name = phrase_of(
        phrase_format("%.*s", (int)(number ? (size_t)(number - model) : strlen(model)), model).text,
        room - text_width(suffix.text));
    struct phrase name = phrase_format("%s%s", class_name.text, suffix.text);
    if (!*path)
        return name;
    return phrase_format("%s: %s", name.text,
                         path_phrase(path, columns - text_width(name.text) - 2).text);
}

bool path_needs_model(const char *path, bool paths_are_ambiguous)
{
    return path && (paths_are_ambiguous || !path[strspn(path, "0123456789*.")]);
}

const char *model_to_show(const struct model_names *names, uint32_t model, const char *path)
{
    return path_needs_model(path, names->paths_are_ambiguous) ? model_name(names, model) : NULL;
}
