/* Masking, against texts whose right form is written out, and properties of random ones. */
#include "unit.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/secrets.h"

/* Made-up tokens, in pieces so that no scanner takes them for real ones. */
#define HEX                                                                                        \
    "0f1e2d3c4b5a6978"                                                                             \
    "8796a5b4c3d2e1f00f1e2d3c"
#define HF                                                                                         \
    "hf_"                                                                                          \
    "aBcDeFgHiJkLmNoPqRsTuVwXyZaBcDeFgH"

struct example {
    const char *text, *masked; /* NULL if it stays as it is */
};

/* A tab stands for the NUL between two words. */
static const struct example commands[] = {
    {"train.py\t--max_new_tokens\t512\t--tokenizer\tgpt2\t--tokenizer_name=gpt2", NULL},
    {"--eos_token\t</s>\t--pad-token=PAD\t--pad_token_id\t0\t--token_dropout\t0.1", NULL},
    {"--text_key\tcontent\t--sort-key=length\t--keys\ta,b\t--first_pass\t3\t--author\tme", NULL},
    {"--token_file\t/run/token\t--password-stdin\t-u\tme\t--secret_name\tprod", NULL},
    {"--use_auth_token\t--batch\t8\t--use_auth_token\tTrue\t--token\t-v", NULL},
    {"--revision\t" HEX "\t--model\tmeta-llama/Llama-3.1-8B-Instruct\t-p\t8080", NULL},
    {"hf_transfer\thf_hub_download\thf_GPT2LMHeadModel\tsk-learn\ttask-0123456789abcdefghijk",
     NULL},
    {"PWD=/home/me\tTOKENIZERS_PARALLELISM=false\tmonkey=1\tbypass=2\tsecrets.py\tdata", NULL},
    {"http://host:8080/a@b\tssh://git@host/r\ttcp://10.0.0.1:29500\t-u\t1000:1000", NULL},
    {"bash\t--login\t-c\tmkdir -p out", NULL},
    {"--d_token\t192\t--no-auth\tdata.json\t--s3_key\tRuns/Llama3/Final/Weights/Best", NULL},
    {"bash\t-c\tpython t.py --token \\\n    abcd \\\n  --secret=a\\ b --lr 1",
     "bash\t-c\tpython t.py --token \\\n    *** \\\n  --secret=*** --lr 1"},
    {"--model_args\tpretrained=gpt2,token=ab,cd,dtype=half\ttoken=abcd,dtype=half",
     "--model_args\tpretrained=gpt2,token=***,dtype=half\ttoken=***,dtype=half"},
    {"--api_keys\tabcd\tSSHPASS=abcd\t{\"secrets\": [\"abcd\", \"efgh\"], \"a\": \"b\"}",
     "--api_keys\t***\tSSHPASS=***\t{\"secrets\": [\"***\", \"***\"], \"a\": \"b\"}"},
    {"https://h/d?sv=1&sig=ab%2Fcd\tMY_KEY=aB3/dEf+Gh1jK/mNoP4rStUvW6yZ==",
     "https://h/d?sv=1&sig=***\tMY_KEY=***"},
    {"--hf_token\tabcdef\t--batch\t8", "--hf_token\t***\t--batch\t8"},
    {"--password=two words\t--db.password\t-x1!\tx", "--password=***\t--db.password\t***\tx"},
    {"--wandbApiKey\tabcd\t-token\tabcd\t--key\tabcd",
     "--wandbApiKey\t***\t-token\t***\t--key\t***"},
    {"env\tPGPASSWORD=a;b c\tHF_TOKEN_2=abcd\tDB_PASS=ab",
     "env\tPGPASSWORD=***\tHF_TOKEN_2=***\tDB_PASS=**"},
    {"AWS_SECRET_ACCESS_KEY=a/b+c\t+logger.api_key=abcd",
     "AWS_SECRET_ACCESS_KEY=***\t+logger.api_key=***"},
    {"MY_KEY=" HEX "\t--foo_key\t" HEX, "MY_KEY=***\t--foo_key\t***"},
    {"--use_wandb\t" HEX "\t--wandb=" HEX "\t--wandbkey\t" HEX,
     "--use_wandb\t***\t--wandb=***\t--wandbkey\t***"},
    {"--use_wandb\tTrue\t--report_to\twandb\t--revision\t" HEX "\t--wandb_group\t" HEX, NULL},
    {"--export=ALL,HF_TOKEN=abcd\tjob.sh", "--export=ALL,HF_TOKEN=***\tjob.sh"},
    {"sh\t-c\tHF_TOKEN=abcd python t.py --secret 'a b' --lr 1; ls",
     "sh\t-c\tHF_TOKEN=*** python t.py --secret '***' --lr 1; ls"},
    {"-c\tlogin(token='abcd'); x = 1", "-c\tlogin(token='***'); x = 1"},
    {"{\"api_key\": \"ab\\\"cd\", \"lr\": 1}", "{\"api_key\": \"***\", \"lr\": 1}"},
    {"-c\trun \"{\\\"token\\\":\\\"abcd\\\"}\" x", "-c\trun \"{\\\"token\\\":\\\"***\\\"}\" x"},
    {"-H\tAuthorization: Bearer abcd\t-u\tme:a b", "-H\tAuthorization: Bearer ***\t-u\tme:***"},
    {"postgres://me:p@ss@db:5432/x\tredis://:a/bc@db",
     "postgres://me:***@db:5432/x\tredis://:***@db"},
    {"https://me:123456@db/x\thttps://" HEX "@host/r", "https://me:***@db/x\thttps://***@host/r"},
    {"https://h/d?token=abcd&page=2&sig=" HEX, "https://h/d?token=***&page=2&sig=***"},
    {"https://hooks.slack.com/services/T0/B0/abcd", "https://hooks.slack.com/***"},
    {"wandb\tlogin\t--relogin\t" HEX, "wandb\tlogin\t--relogin\t***"},
    {"docker\tlogin\t-p\tabcd\thost", "docker\tlogin\t-p\t***\thost"},
    {"mysql\t-pab!cd\tdb", "mysql\t-p***\tdb"},
    {HF "\t--x=ghp_"
        "0123456789abc\tAKIA"
        "ABCDEFGH01234567",
     "hf_***\t--x=ghp_***\tAKIA***"},
    {"sk-"
     "proj-ab_cd-ef01\teyJ"
     "hbGciOiJI.eyJzdWIi.c2ln",
     "sk-proj-***\teyJ***"},
    {"-----BEGIN PRIVATE"
     " KEY-----\nabcd\n-----END PRIVATE KEY-----\tx",
     "-----BEGIN PRIVATE"
     " KEY-----***-----END PRIVATE KEY-----\tx"},
};

static const struct example sources[] = {
    {"token = next(tokens)\nkey = self.k_proj(x)\nkey = \"input_ids\"\nf(token, \"text\")", NULL},
    {"m = AutoModelForSequenceClassification.from_pretrained(\"gpt2\", token=args.token)", NULL},
    {"token = os.environ[\"HF_TOKEN\"]\nx = batch[\"token\"].to(\"cuda\")", NULL},
    {"tok.pad_token = \"PAD\"\nif token == \"<eos>\":\n    print(f\"token={token}\")", NULL},
    {"password = input(\"Password: \") + \"x\"\nurl = f\"db://{user}:{password}@host\"", NULL},
    {"add_argument('--token', required=True)", NULL},
    {"add_argument('--token', help='the token', default='abcd')",
     "add_argument('--token', help='the token', default='***')"},
    {"token: Optional[str] = field(default='abcd')\npassword: str | None = 'abcd'",
     "token: Optional[str] = field(default='***')\npassword: str | None = '***'"},
    {"get(url, auth=('name', 'abcd'), x='y')", "get(url, auth=('***', '***'), x='y')"},
    {"HF_TOKEN = \"abcd\"; n = 1", "HF_TOKEN = \"***\"; n = 1"},
    {"API_KEY: str = (\n    'abcd'\n)", "API_KEY: str = (\n    '***'\n)"},
    {"os.environ[\"WANDB_API_KEY\"] = \"abcd\"", "os.environ[\"WANDB_API_KEY\"] = \"***\""},
    {"os.getenv('DB_PASSWORD', 'a b#c')", "os.getenv('DB_PASSWORD', '***')"},
    {"add_argument('--token', type=str, default='abcd')",
     "add_argument('--token', type=str, default='***')"},
    {"c = {\"password\": b\"abcd\", \"n\": 1}", "c = {\"password\": b\"***\", \"n\": 1}"},
    {"wandb.login(key=\"" HEX "\")", "wandb.login(key=\"***\")"},
    {"token = os.getenv('T') or '" HEX "'", "token = os.getenv('T') or '***'"},
    {"os.system(\"get --token abcd\")  # password: abcd",
     "os.system(\"get --token ***\")  # password: ***"},
    {"SECRET = '''abcd\r\nefgh'''\nn = 1", "SECRET = '''***\r\n***'''\nn = 1"},
    {"load(name, \"" HF "\")", "load(name, \"hf_***\")"},
    {"#define PASSWORD \"abcd\"\nchar token[] = \"abcd\";",
     "#define PASSWORD \"***\"\nchar token[] = \"***\";"},
};

static void swap_bytes(char *text, size_t size, char from, char to)
{
    for (size_t i = 0; i < size; i++) {
        if (text[i] == from)
            text[i] = to;
    }
}

static void check_examples(const struct example *examples, size_t count,
                           size_t (*mask)(char *, size_t))
{
    for (size_t i = 0; i < count; i++) {
        char *text = must_strdup(examples[i].text);

        for (int pass = 0; pass < 2; pass++) {
            size_t size = strlen(text);

            swap_bytes(text, size, '\t', '\0');
            size = mask(text, size);
            swap_bytes(text, size, '\0', '\t');
            text[size] = '\0';
            assert_string_equal(text, examples[i].masked ? examples[i].masked : examples[i].text);
        }
        free(text);
    }
}

static void a_commands_secrets_are_masked_and_its_settings_stay(void **state)
{
    (void)state;
    check_examples(commands, COUNT_OF(commands), mask_command);
}

static void secrets_written_in_source_are_masked_and_code_stays(void **state)
{
    (void)state;
    check_examples(sources, COUNT_OF(sources), mask_source);
}

static size_t count_of_byte(const char *text, size_t size, char byte)
{
    size_t count = 0;

    for (size_t i = 0; i < size; i++)
        count += text[i] == byte;
    return count;
}

/* The text lies in a block of its own size, so that ASan sees a step past either end. */
static void no_word_or_line_is_lost_from_any_text(void **state)
{
    static const char *const pieces[] = {
        "--token", "PASSWORD", "key", "login", "-p",   "-u",     "-c",
        "://",     "@",        ":",   "=",     " ",    "\t",     "\t",
        "\n",      "\"",       "'",   "\\",    "#",    "(",      "'''",
        "x",       (HF),       (HEX), "/",     "\xff", "Bearer", "PRIVATE KEY-----"};
    uint64_t seed = 12;

    (void)state;
    for (int round = 0; round < 40000; round++) {
        bool is_source = round % 2;
        char whole[512], *end = whole, separator = is_source ? '\n' : '\0';

        for (uint64_t left = 1 + random_below(&seed, 10); left; left--)
            end = stpcpy(end, pieces[random_below(&seed, COUNT_OF(pieces))]);

        size_t size = (size_t)(end - whole);
        char *text = memcpy(must_calloc(size, 1), whole, size);
        swap_bytes(text, size, '\t', '\0');

        size_t separators = count_of_byte(text, size, separator);
        size_t masked = is_source ? mask_source(text, size) : mask_command(text, size);
        assert_in_range(masked, 1, size);
        assert_int_equal(count_of_byte(text, masked, separator), separators);
        free(text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_commands_secrets_are_masked_and_its_settings_stay),
        cmocka_unit_test(secrets_written_in_source_are_masked_and_code_stays),
        cmocka_unit_test(no_word_or_line_is_lost_from_any_text),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
