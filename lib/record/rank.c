#include "record/rank.h"

#include <string.h>

#include "base/memory.h"
#include "base/quantity.h"
#include "record/environment.h"

#define MAX_RANK (INT32_MAX - 1)
#define BLANKS " \t\r\n"

static int64_t rank_in(const char *variable)
{
    const char *text = environment_get(variable);
    uint64_t rank;

    return text && parse_count(text, &rank) && rank <= MAX_RANK ? (int64_t)rank : -1;
}

/* Past the JSON string that starts here. */
static const char *skip_string(const char *at)
{
    for (at++; *at && *at != '"'; at++) {
        if (*at == '\\' && at[1])
            at++;
    }
    return *at ? at + 1 : at;
}

/* The comma or closing bracket that ends the JSON value here, or the end of the text. */
static const char *skip_value(const char *at)
{
    for (int depth = 0; *at && (depth || !strchr(",]}", *at));) {
        depth += (*at == '{' || *at == '[') - (*at == '}' || *at == ']');
        at = *at == '"' ? skip_string(at) : at + 1;
    }
    return at;
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* The value of an object's member, or "". The key includes its quotes. */
static const char *member(const char *object, const char *key)
{
    object += strspn(object, BLANKS);
    if (*object != '{')
        return "";
    for (const char *at = object; *at == '{' || *at == ','; at = skip_value(at)) {
        at += 1 + strspn(at + 1, BLANKS);
        if (starts_with(at, key))
            return at + strlen(key) + strspn(at + strlen(key), BLANKS ":");
    }
    return "";
}

static int64_t count_items(const char *list)
{
    int64_t count = 0;

    if (*list != '[' || list[1 + strspn(list + 1, BLANKS)] == ']')
        return 0;
    for (const char *at = list; *at == '[' || *at == ','; at = skip_value(at + 1))
        count++;
    return count;
}

/* Chiefs come first, then workers. Parameter servers and evaluators have no rank. */
static int64_t tensorflow_rank(const char *config)
{
    const char *task = member(config, "\"task\"");
    const char *type = member(task, "\"type\""), *digits = member(task, "\"index\"");
    int64_t rank = 0;

    digits += *digits == '"';
    size_t length = strspn(digits, "0123456789");
    if (!length || length > 9)
        return -1;
    for (size_t i = 0; i < length; i++)
        rank = rank * 10 + (digits[i] - '0');
    if (starts_with(type, "\"worker\""))
        return rank + count_items(member(member(config, "\"cluster\""), "\"chief\""));
    return starts_with(type, "\"chief\"") ? rank : -1;
}

/* An inner launcher inherits the outer one's variables, so the inner ones come first. */
int64_t find_rank(void)
{
    static const char *const variables[] = {"RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK"};
    const char *config = environment_get("TF_CONFIG");
    int64_t rank = -1;

    for (size_t i = 0; rank < 0 && i < COUNT_OF(variables); i++)
        rank = rank_in(variables[i]);
    if (rank < 0 && environment_get("PMI_PORT"))
        rank = rank_in("PMI_ID");
    if (rank < 0 && config)
        rank = tensorflow_rank(config);
    /* A batch script has SLURM_PROCID=0 too, though nothing launched it as a rank. */
    if (rank < 0 && environment_get("SLURM_STEP_ID"))
        rank = rank_in("SLURM_PROCID");
    return rank;
}
