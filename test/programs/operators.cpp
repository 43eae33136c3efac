/* A C++ program that uses every form of new and delete. */
#include "operator_forms.h"

int main(int, char **argv)
{
    play_operators(argv + 1);
}
