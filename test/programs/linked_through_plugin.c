/* Gets libmemtrace.so only through liblinked_plugin.so, so the loader puts it behind libc. */
void plugin_main(char **words);

int main(int argc, char **argv)
{
    plugin_main(argv + argc);
    return 0;
}
