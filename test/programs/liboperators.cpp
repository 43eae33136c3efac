/* A C++ plugin that uses every form of new and delete. */
#include "operator_forms.h"

extern "C" void plugin_main(char **words)
{
    play_operators(words);
}
