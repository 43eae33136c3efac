#include "base/secret_forms.h"

#include <string.h>

#include "base/memory.h"

/* Only the start of a token is examined, so that masking any text takes linear time. */
#define MOST_JUDGED 96

/* These also count at the end of a longer word, as in PGPASSWORD. */
static const char password_words[] = "password passwd passphrase secret apikey accesskey secretkey "
                                     "privatekey accountkey credential credentials "
                                     "secrets passwords sshpass ";
static const char token_words[] = "token pass pwd pw pat auth authorization bearer cookie ";
static const char doubtful_words[] = "keys sig signature sas session webhook relogin ";

/* `api_key` is a secret, and `text_key` is not. */
static const char secret_kinds_of_key[] =
    "api access secret private license licence auth client app account encryption signing master "
    "service subscription hf hub wandb comet neptune openai anthropic kaggle aws azure "
    "storage ";

/* `eos_token` is part of a vocabulary, and `first_pass` is part of a computation. */
static const char plain_kinds_of_token[] =
    "bos eos eot eod pad unk sep cls mask special start end stop blank image video audio class "
    "instance placeholder initializer modifier concept prefix suffix delimiter first last next new "
    "max min num n per by forward backward single multi second two no d seq "
    "batch trigger ";

/* `password_file` only says where the secret is. */
static const char plain_endings[] =
    "file path dir folder name env var stdin type id ids length len size count limit url ";

/* No ordinary word begins with one of these. */
static const char *const distinct_prefixes[] = {
    "ghp_",     "gho_",     "ghu_",     "ghs_",     "ghr_",      "github_pat_", "glpat-",
    "xoxb-",    "xoxp-",    "xoxa-",    "xoxs-",    "xapp-",     "sk-ant-",     "sk-proj-",
    "sk_live_", "sk_test_", "rk_live_", "api_org_", "wandb_v1_", "nvapi-",      "dckr_pat_",
    "AIza",     "ya29.",    "GOCSPX-",  "AKIA",     "pypi-AgE",  "eyJ",         "KGAT_",
};

/* These also begin names, such as hf_transfer, so what follows has to look like a token. */
static const char *const common_prefixes[] = {"hf_",  "sk-",  "gsk_",  "r8_",  "npm_", "xai-",
                                              "rpa_", "ASIA", "lsv2_", "dapi", "pplx-"};

struct word {
    const char *text;
    size_t length;
};

static bool equals_in_lower_case(const char *text, const char *word, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        if ((is_ascii_upper(text[i]) ? text[i] - 'A' + 'a' : text[i]) != word[i])
            return false;
    }
    return true;
}

static bool matches_one_of(struct word word, const char *words, bool as_ending)
{
    for (const char *next; (next = strchr(words, ' ')); words = next + 1) {
        size_t length = (size_t)(next - words);

        if ((as_ending ? length <= word.length : length == word.length) &&
            equals_in_lower_case(word.text + word.length - length, words, length))
            return true;
    }
    return false;
}

bool is_one_of(const char *text, size_t length, const char *words)
{
    return matches_one_of((struct word){text, length}, words, false);
}

static bool is_letter(char c)
{
    return is_ascii_upper(c) || is_ascii_lower(c);
}

/* Returns the next word, which is a run of letters. As in camel case, a capital after a small
 * letter begins a new word. The word is empty at the end of the text. */
static struct word word_after(struct word last, const char *end)
{
    const char *start = last.text + last.length;

    while (start < end && !is_letter(*start))
        start++;

    const char *at = start + (start < end);
    while (at < end && is_letter(*at) && !(is_ascii_upper(*at) && is_ascii_lower(at[-1])))
        at++;
    return (struct word){start, (size_t)(at - start)};
}

static enum secrecy secrecy_of_word(struct word before, struct word word, bool is_last)
{
    if (matches_one_of(word, password_words, true) ||
        (matches_one_of(word, "key keys tokens ", false) &&
         matches_one_of(before, secret_kinds_of_key, false)))
        return NAME_SECRET;
    if (matches_one_of(word, token_words, false) || matches_one_of(word, "token ", true)) {
        bool is_plain = matches_one_of(before, plain_kinds_of_token, false);
        bool is_of_service = matches_one_of(before, secret_kinds_of_key, false);

        return is_of_service || (is_last && !is_plain) ? NAME_SECRET : NAME_DOUBTFUL;
    }
    /* Some trainers take the key itself as the value of `--use_wandb`. */
    bool is_doubtful = matches_one_of(word, doubtful_words, false) ||
                       matches_one_of(word, "key ", true) ||
                       (is_last && matches_one_of(word, "wandb ", false));
    return is_doubtful ? NAME_DOUBTFUL : NAME_PLAIN;
}

enum secrecy secrecy_of_name(const char *name, size_t length)
{
    const char *end = name + length;
    struct word before = {name, 0}, word = word_after(before, end);
    enum secrecy most = NAME_PLAIN;

    if (length == 3 && memcmp(name, "PWD", 3) == 0) /* the shell's working folder */
        return NAME_PLAIN;
    if (is_one_of(name, length, "--key -key "))
        return NAME_SECRET;
    while (word.length) {
        struct word next = word_after(word, end);
        enum secrecy secrecy = secrecy_of_word(before, word, !next.length);

        if (secrecy > most)
            most = secrecy;
        before = word;
        word = next;
    }
    return most && matches_one_of(before, plain_endings, false) ? NAME_PLAIN : most;
}

size_t token_length(const char *text, const char *end)
{
    const char *at = text;

    while (at < end && (is_ascii_alnum(*at) || (*at && strchr("_-+/.%~", *at))))
        at++;
    while (at < end && at > text && *at == '=')
        at++;
    return (size_t)(at - text);
}

struct token_shape {
    size_t length, longest_run; /* of letters and digits */
    size_t digits, capitals;
    size_t changes; /* how often a digit follows a letter, or a letter a digit */
};

/* Describes the start of a token, up to any slash or dot, since the token may be a path. */
static struct token_shape shape_of(const char *text, const char *end)
{
    struct token_shape shape = {0};
    size_t run = 0;

    for (const char *at = text; at < end && shape.length < MOST_JUDGED; at++, shape.length++) {
        if (!is_ascii_alnum(*at) && *at != '_' && *at != '-' && *at != '+')
            break;
        run = is_ascii_alnum(*at) ? run + 1 : 0;
        if (run > shape.longest_run)
            shape.longest_run = run;
        shape.digits += is_ascii_digit(*at);
        shape.capitals += is_ascii_upper(*at);
        shape.changes += run > 1 && is_ascii_digit(*at) != is_ascii_digit(at[-1]);
    }
    return shape;
}

static int class_of(char c)
{
    return is_ascii_upper(c) ? 0 : is_ascii_lower(c) ? 1 : 2;
}

/* Base64 may have a slash or a % escape anywhere, so it can resemble a path. Unlike a path it has
 * many capitals, and it switches often between capitals, small letters and other characters. */
static bool looks_like_base64(const char *text, const char *end)
{
    size_t length = 0, capitals = 0, changes = 0;

    for (const char *at = text; at < end && length < MOST_JUDGED; at++, length++) {
        if (!is_ascii_alnum(*at) && (!*at || !strchr("+/%_-", *at)))
            break;
        capitals += is_ascii_upper(*at);
        changes += length && class_of(*at) != class_of(at[-1]);
    }
    return length >= 24 && capitals * 5 >= length && changes * 5 >= length * 2;
}

bool looks_random(const char *text, const char *end)
{
    struct token_shape shape = shape_of(text, end);

    return (shape.longest_run >= 16 && shape.digits >= 2) ||
           (shape.length >= 20 && shape.changes >= 7) || looks_like_base64(text, end);
}

static size_t prefix_among(const char *text, const char *end, const char *const *prefixes,
                           size_t count)
{
    for (size_t i = 0; i < count; i++) {
        size_t length = *text == *prefixes[i] ? strlen(prefixes[i]) : 0;

        if (length && length < (size_t)(end - text) && memcmp(text, prefixes[i], length) == 0)
            return length;
    }
    return 0;
}

size_t known_token_prefix(const char *text, const char *end)
{
    size_t prefix = prefix_among(text, end, distinct_prefixes, COUNT_OF(distinct_prefixes));

    if (prefix)
        return shape_of(text + prefix, end).length >= 8 ? prefix : 0;
    prefix = prefix_among(text, end, common_prefixes, COUNT_OF(common_prefixes));
    if (!prefix)
        return 0;

    struct token_shape rest = shape_of(text + prefix, end);
    bool is_mixed = rest.longest_run >= 12 && rest.capitals && rest.digits >= 3;
    bool is_mostly_capitals = rest.longest_run >= 16 && rest.capitals >= 8;
    return rest.longest_run >= 20 || is_mixed || is_mostly_capitals ? prefix : 0;
}
