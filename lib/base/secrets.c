#include "base/secrets.h"

#include <limits.h>
#include <string.h>

#include "base/secret_forms.h"

#define MASK_LENGTH 3
#define LONGEST_SEPARATOR 80 /* the most characters between a name and its value */
#define LONGEST_USER_INFO 512
#define COMMENT '#'

/* The state of one pass over the text, which is rewritten in place. Characters are read at `at` and
 * written at `out`, which is never ahead of it. */
struct secret_scan {
    char *at, *end, *out;
    bool is_source;
    char previous;       /* the last character that was kept, or NUL at the start of a word */
    char quote;          /* the quote that opened the current string, or COMMENT, or NUL */
    unsigned suspects;   /* how many of the next names are masked if they look random */
    bool is_script;      /* this word follows a shell's -c */
    bool takes_password; /* in this command, -p gives a password */
};

struct scanned_name {
    enum secrecy secrecy;
    bool is_option, begins_word;
    bool is_quoted;     /* it is in quotes, like a dictionary's key */
    bool is_upper;      /* it is in capitals, like an environment variable */
    bool needs_no_sign; /* its value can follow after a space, with no = or : */
};

static bool is_among(char c, const char *set)
{
    return c && strchr(set, c);
}

static bool is_quote(char c)
{
    return c == '"' || c == '\'';
}

static bool is_line_end(char c)
{
    return c == '\n' || c == '\r';
}

/* Returns the character at this place, or NUL past the end. */
static char char_at(const struct secret_scan *scan, const char *place)
{
    return (char)(place < scan->end ? *place : '\0');
}

static bool has_at(const struct secret_scan *scan, const char *place, const char *text)
{
    size_t length = strlen(text);

    return length <= (size_t)(scan->end - place) && memcmp(place, text, length) == 0;
}

/* Returns the first NUL or character of the set from this place on, or else the end. */
static char *find_any(const struct secret_scan *scan, char *place, const char *set)
{
    while (char_at(scan, place) && !strchr(set, *place))
        place++;
    return place;
}

static char *end_of_name(const struct secret_scan *scan, char *place)
{
    while (is_ascii_alnum(char_at(scan, place)) || is_among(char_at(scan, place), "_-."))
        place++;
    return place;
}

static void follow_context(struct secret_scan *scan, char c)
{
    if (!c || is_line_end(c) || (is_quote(c) && c == scan->quote && scan->previous != '\\'))
        scan->quote = '\0';
    else if (!scan->quote && (is_quote(c) || (c == COMMENT && scan->is_source)))
        scan->quote = c;
    if ((is_line_end(c) && scan->previous != '\\') || (!scan->is_source && is_among(c, ";&|"))) {
        scan->suspects = 0;
        scan->takes_password = false;
    }
}

static void keep_until(struct secret_scan *scan, const char *place)
{
    while (scan->at < place) {
        follow_context(scan, *scan->at);
        scan->previous = *scan->out++ = *scan->at++;
    }
}

/* A secret that is shorter than the mask gets a shorter one. */
static void mask_until(struct secret_scan *scan, const char *place)
{
    for (unsigned stars = 0; scan->at < place; scan->at++) {
        if (scan->is_source && is_line_end(*scan->at)) {
            *scan->out++ = *scan->at;
            stars = 0;
        } else if (stars++ < MASK_LENGTH) {
            scan->previous = *scan->out++ = '*';
        }
    }
}

/* Switches and a vocabulary's tokens, such as <pad> and [CLS], are left readable. */
static void mask_value(struct secret_scan *scan, const char *value, const char *end)
{
    size_t length = (size_t)(end - value);
    bool is_bracketed = length > 2 && ((*value == '<' && end[-1] == '>') ||
                                       (*value == '[' && end[-1] == ']' && length <= 8));

    if (is_bracketed || is_one_of(value, length, "true false none null "))
        return;
    keep_until(scan, value);
    mask_until(scan, end);
}

/* Returns the end of the string whose opening quote is at this place, and sets where its content
 * begins. */
static char *end_of_string(const struct secret_scan *scan, char *opening, char **content)
{
    const char triple[] = {*opening, *opening, *opening, '\0'};
    bool is_triple = has_at(scan, opening, triple), is_escaped = opening[-1] == '\\';
    char *at = *content = opening + (is_triple ? 3 : 1);

    for (; char_at(scan, at) && (is_triple || !scan->is_source || !is_line_end(*at)); at++) {
        if (is_triple ? has_at(scan, at, triple) : *at == *opening)
            break;
        if (*at != '\\' || !char_at(scan, at + 1))
            continue;
        if (is_escaped && at[1] == *opening)
            break;
        at++;
    }
    return at;
}

static bool is_keyword_at(const struct secret_scan *scan, char *place, const char *keywords)
{
    char *end = end_of_name(scan, place);

    return is_one_of(place, (size_t)(end - place), keywords) && char_at(scan, end) == '=';
}

/* Skips what may stand between a name and its value, such as `"] = ` or `: str = (`. Sets whether
 * that included an equals sign or a colon. */
static char *skip_separator(const struct secret_scan *scan, const struct scanned_name *name,
                            bool *has_sign)
{
    char *at = scan->at + (name->is_quoted ? 1 + (*scan->at == '\\') : 0);
    bool is_in_parentheses = false;

    while (at - scan->at < LONGEST_SEPARATOR && char_at(scan, at)) {
        char *word_end = end_of_name(scan, at);
        size_t length = (size_t)(word_end - at);
        bool continues = is_line_end(*at) && (is_in_parentheses || is_among(at[-1], "\\\r"));
        char *text;

        if (is_keyword_at(scan, at, "help ") && is_quote(char_at(scan, word_end + 1))) {
            at = end_of_string(scan, word_end + 1, &text);
            at += is_quote(char_at(scan, at));
        } else if (has_at(scan, at, "Optional[") || has_at(scan, at, "| None")) {
            at = find_any(scan, at + 2, "[ =");
            at += char_at(scan, at) == '[';
        } else if (is_among(*at, " \t=:](\\") || has_at(scan, at, "[]") || continues ||
                   (*at == ',' && name->is_quoted)) {
            *has_sign |= is_among(*at, "=:");
            is_in_parentheses |= *at == '(';
            at++;
        } else if ((is_one_of(at, length, "b r f u ") && is_quote(char_at(scan, word_end))) ||
                   (is_one_of(at, length, "str type field default bearer basic token ") &&
                    is_among(char_at(scan, word_end), " =,]("))) {
            at = word_end;
        } else {
            break;
        }
    }
    return at;
}

static bool is_option_at(const struct secret_scan *scan, char *place)
{
    return has_at(scan, place, "--") ||
           (has_at(scan, place, "-") && find_any(scan, place, " ") == place + 2);
}

/* Whether a value without quotes is a literal. In source code it is an expression, unless it is
 * part of a command or a URL. */
static bool is_written_out(const struct secret_scan *scan, const struct scanned_name *name,
                           const char *value)
{
    if (!scan->is_source)
        return true;
    if (is_among(*value, "{$%"))
        return false;
    return !name->is_quoted &&
           (name->is_option || scan->quote || (name->is_upper && value == scan->at + 1));
}

/* In `token=abcd,dtype=half`, the value ends where the next setting begins. */
static char *before_next_setting(const struct secret_scan *scan, char *value, char *end)
{
    for (char *at = value; at < end; at++) {
        char *name_end = *at == ',' ? end_of_name(scan, at + 1) : at;

        if (name_end - at > 2 && name_end + 1 < end && *name_end == '=')
            return at;
    }
    return end;
}

/* Returns the end of a shell word, in which a backslash escapes a space. */
static char *end_of_bare_value(const struct secret_scan *scan, char *value)
{
    char *end = value;

    while (char_at(scan, end) && !is_among(*end, " \t\r\n;&|\"'"))
        end += has_at(scan, end, "\\ ") ? 2 : 1;
    return end - (end > value && end[-1] == '\\');
}

/* Masks a string, and those that follow it in a list or a pair, as in `auth=("me", "abcd")`. */
static void mask_strings(struct secret_scan *scan, char *opening, bool is_list)
{
    for (;;) {
        char *content, *end = end_of_string(scan, opening, &content);

        mask_value(scan, content, end);
        if (!is_list || !is_quote(char_at(scan, end)) || char_at(scan, end + 1) != ',')
            return;
        for (opening = end + 2; char_at(scan, opening) == ' ';)
            opening++;
        if (!is_quote(char_at(scan, opening)))
            return;
    }
}

/* Masks the value of a name inside a script, an HTTP header, a URL, JSON or source code. */
static void mask_value_in_text(struct secret_scan *scan, const struct scanned_name *name)
{
    bool has_sign = false;
    char *value = skip_separator(scan, name, &has_sign), first = char_at(scan, value);

    if (value == scan->at || !first)
        return;
    if (has_sign && first == '[' && is_quote(char_at(scan, value + 1))) {
        mask_strings(scan, value + 1, true);
    } else if (is_quote(first)) {
        bool only_closes = first == scan->quote && !name->is_quoted && value[-1] != '\\';

        if (!only_closes)
            mask_strings(scan, value, value[-1] == '(');
    } else if ((has_sign || (name->needs_no_sign && !is_option_at(scan, value))) &&
               is_written_out(scan, name, value)) {
        char *end = end_of_bare_value(scan, value);

        mask_value(scan, value, name->is_option ? end : before_next_setting(scan, value, end));
    }
}

/* Masks the value that follows a name. If the value is a whole argument, or the rest of one, it may
 * contain any character. */
static void mask_value_of(struct secret_scan *scan, const struct scanned_name *name)
{
    char sign = char_at(scan, scan->at), *value = scan->at + 1;

    if (scan->at == scan->end)
        return;
    if (name->begins_word && sign == '=' && (name->is_option || !scan->is_script)) {
        char *end = find_any(scan, value, "");

        mask_value(scan, value,
                   name->is_option || name->is_upper ? end : before_next_setting(scan, value, end));
    } else if (name->begins_word && !sign) {
        if ((name->is_option || name->is_upper) && !is_option_at(scan, value))
            mask_value(scan, value, find_any(scan, value, ""));
    } else {
        mask_value_in_text(scan, name);
    }
}

/* Masks the password in curl's -u NAME:PASSWORD, but leaves docker's -u 1000:1000 alone. */
static void mask_password_of_user(struct secret_scan *scan)
{
    char *user = scan->at + (scan->at < scan->end);
    bool is_word = !char_at(scan, scan->at), is_quoted = is_quote(char_at(scan, user));
    char *colon = find_any(scan, user, ": \t\r\n/");

    if (char_at(scan, colon) != ':' || is_ascii_digit(*user))
        return;

    const char closing[] = {*user, '\n', '\0'};
    mask_value(scan, colon + 1,
               find_any(scan, colon + 1,
                        is_word     ? ""
                        : is_quoted ? closing
                                    : " \t\r\n\"'"));
}

static bool mask_token(struct secret_scan *scan, const char *name_end)
{
    for (char *at = scan->at; at < name_end; at++) {
        bool is_start = at == scan->at || !is_ascii_alnum(at[-1]);
        size_t prefix = is_start ? known_token_prefix(at, scan->end) : 0;

        if (prefix) {
            keep_until(scan, at + prefix);
            mask_until(scan, scan->at + token_length(scan->at, scan->end));
            return true;
        }
    }
    if (!scan->suspects)
        return false;
    scan->suspects--;
    if ((scan->is_source && !scan->quote) || *scan->at == '-' || !looks_random(scan->at, scan->end))
        return false;
    mask_until(scan, scan->at + token_length(scan->at, scan->end));
    return true;
}

static struct scanned_name describe_name(const struct secret_scan *scan, const char *end)
{
    size_t length = (size_t)(end - scan->at);
    struct scanned_name name = {
        .secrecy = secrecy_of_name(scan->at, length),
        .is_option = *scan->at == '-',
        .begins_word = !scan->is_source && (!scan->previous || scan->previous == '+'),
        .is_quoted = is_quote(scan->previous) &&
                     char_at(scan, end + (char_at(scan, end) == '\\')) == scan->previous,
        .is_upper = true,
    };

    for (size_t i = 0; i < length; i++)
        name.is_upper &= !is_ascii_lower(scan->at[i]);
    if (scan->takes_password && length == 2 && has_at(scan, scan->at, "-p"))
        name.secrecy = NAME_SECRET;
    if (name.secrecy && is_among(scan->previous, "?&") && char_at(scan, end) == '=' &&
        (is_one_of(scan->at, length, "key sig signature x-amz-signature x-goog-signature ")))
        name.secrecy = NAME_SECRET;
    name.needs_no_sign = name.is_option || is_one_of(scan->at, length, "bearer ");
    return name;
}

static void take_name(struct secret_scan *scan)
{
    char *text = scan->at, *end = end_of_name(scan, text);
    size_t length = (size_t)(end - text);

    if (mask_token(scan, end))
        return;
    if (scan->takes_password && length > 2 && has_at(scan, text, "-p")) {
        mask_value(scan, text + 2, find_any(scan, text, scan->previous ? " \t\r\n\"'" : ""));
        keep_until(scan, end);
        return;
    }

    struct scanned_name name = describe_name(scan, end);
    bool names_user = is_one_of(text, length, "-u --user --proxy-user ");
    bool logs_in = is_one_of(text, length, "login wandb.login sshpass mysql mysqldump ");
    if (name.begins_word && !char_at(scan, end))
        scan->is_script = name.is_option && end[-1] == 'c';
    keep_until(scan, end);
    if (logs_in) {
        scan->takes_password = true;
        scan->suspects = UINT_MAX;
    } else if (name.secrecy && !scan->suspects) {
        scan->suspects = scan->is_source ? UINT_MAX : 1;
    }

    const char *before = scan->at;
    if (names_user)
        mask_password_of_user(scan);
    else if (name.secrecy == NAME_SECRET)
        mask_value_of(scan, &name);
    if (scan->at != before && scan->suspects == 1)
        scan->suspects = 0;
}

/* Returns the @ that ends the user and password of a URL, or NULL. People do not escape a / or an @
 * in a password, so a slash ends the search only after an @, or where no password can have
 * begun. */
static char *end_of_user_info(const struct secret_scan *scan)
{
    char *found = NULL;
    bool has_colon = false, has_password = false;

    for (char *at = scan->at; at - scan->at < LONGEST_USER_INFO && char_at(scan, at); at++) {
        if (is_among(*at, " \t\r\n\"") || (*at == '/' && (found || !has_password)))
            break;
        has_password |= has_colon && !is_ascii_digit(*at);
        has_colon |= *at == ':';
        if (*at == '@')
            found = at;
    }
    return found;
}

static void take_url(struct secret_scan *scan)
{
    static const char *const webhooks[] = {"hooks.slack.com/", "discord.com/api/webhooks/"};

    keep_until(scan, scan->at + strlen("://"));
    for (size_t i = 0; i < sizeof(webhooks) / sizeof(*webhooks); i++) {
        if (has_at(scan, scan->at, webhooks[i])) {
            keep_until(scan, scan->at + strlen(webhooks[i]));
            mask_until(scan, scan->at + token_length(scan->at, scan->end));
        }
    }

    char *end = end_of_user_info(scan);
    if (!end)
        return;

    char *colon = memchr(scan->at, ':', (size_t)(end - scan->at));
    if (looks_random(scan->at, end) || known_token_prefix(scan->at, end))
        mask_until(scan, colon ? colon : end);
    if (colon && !(scan->is_source && colon[1] == '{'))
        mask_value(scan, colon + 1, end);
}

static void take_private_key(struct secret_scan *scan)
{
    char *at = scan->at + strlen("PRIVATE KEY-----");

    keep_until(scan, at);
    while (char_at(scan, at) && !has_at(scan, at, "-----END"))
        at++;
    mask_until(scan, at);
    keep_until(scan, find_any(scan, at, "K\"'\r\n"));
}

static size_t mask_text(char *text, size_t size, bool is_source)
{
    struct secret_scan scan = {.at = text, .end = text + size, .out = text, .is_source = is_source};

    while (scan.at < scan.end) {
        if (has_at(&scan, scan.at, "://"))
            take_url(&scan);
        else if (has_at(&scan, scan.at, "PRIVATE KEY-----"))
            take_private_key(&scan);
        else if (end_of_name(&scan, scan.at) > scan.at)
            take_name(&scan);
        else
            keep_until(&scan, scan.at + 1);
    }
    return (size_t)(scan.out - text);
}

size_t mask_command(char *words, size_t size)
{
    return mask_text(words, size, false);
}

size_t mask_source(char *text, size_t size)
{
    return mask_text(text, size, true);
}
