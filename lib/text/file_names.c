#include "text/file_names.h"

#include <stdlib.h>

#include "model/site.h"
#include "text/text.h"

#define MAX_PART_BYTES 80 /* a file's name has two parts and a suffix, within 255 bytes */

static bool is_interpreter(const char *program)
{
    static const char *const names[] = {"python", "pypy", "bash", "sh", "node", "julia", "Rscript"};

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        size_t length = strlen(names[i]);
        if (strncmp(program, names[i], length) == 0 &&
            !program[length + strspn(program + length, "0123456789.dt")])
            return true;
    }
    return false;
}

static char *without_extension(const char *path)
{
    const char *name = file_name_of(path), *dot = strrchr(name, '.');

    return must_format("%.*s", (int)(dot && dot > name ? (size_t)(dot - name) : strlen(name)),
                       name);
}

static char *last_part_of_module(const char *module)
{
    const char *dot = strrchr(module, '.');

    return must_strdup(dot ? dot + 1 : module);
}

char *script_name(const char *const *command, size_t count)
{
    const char *program = count && *command[0] ? file_name_of(command[0]) : "program";

    for (size_t i = 1; i < count && is_interpreter(program); i++) {
        const char *word = command[i];

        if (word[0] != '-')
            return without_extension(word);
        if (word[1] == 'W' || word[1] == 'X')
            i += !word[2];
        else if (word[1] == 'm' && word[2])
            return last_part_of_module(word + 2);
        else if (word[1] != '-' && word[strlen(word) - 1] == 'm' && i + 1 < count)
            return last_part_of_module(command[i + 1]);
        else if (word[1] != '-' && (!word[1] || strchr(word, 'c')))
            break;
    }
    return must_strdup(program);
}

static bool suits_a_name(uint32_t code)
{
    if (code > 0xA0)
        return is_printable(code);
    return (code >= 'a' && code <= 'z') || (code >= 'A' && code <= 'Z') ||
           (code >= '0' && code <= '9') || code == '_' || code == '-' || code == '.' || code == '+';
}

char *file_name_part(const char *text)
{
    char *part = must_calloc(MAX_PART_BYTES + 1, 1);
    size_t size = 0;

    while (*text) {
        uint32_t code;
        size_t length = utf8_decode(text, &code);
        bool stays = length && suits_a_name(code) && !(text[0] == '.' && text[1] == '.');

        if (size + (stays ? length : 1) > MAX_PART_BYTES)
            break;
        if (stays)
            size = (size_t)((char *)mempcpy(part + size, text, length) - part);
        else if (!size || part[size - 1] != '-')
            part[size++] = '-';
        text += length ? length : 1;
    }
    if (!size || part[0] == '.' || part[0] == '-')
        part[0] = '_';
    return part;
}

char *claim_name(struct names *taken, char *name)
{
    char *claimed = must_strdup(name);

    for (unsigned number = 2; names_find(taken, claimed) != NO_NAME; number++) {
        free(claimed);
        claimed = must_format("%s-%u", name, number);
    }
    names_index(taken, claimed);
    free(name);
    return claimed;
}
