/* Stands for an interpreter whose frames cannot be read. FAKE_VERSION names it. Its structures are
 * all zeros, and asking for a thread's state ends the program. */
#include <stdlib.h>

const char *Py_GetVersion(void);
void *PyGILState_GetThisThreadState(void);
int Py_IsFinalizing(void);

char PyCode_Type[512];

const char *Py_GetVersion(void)
{
    return getenv("FAKE_VERSION");
}

void *PyGILState_GetThisThreadState(void)
{
    abort();
}

int Py_IsFinalizing(void)
{
    return 0;
}

int main(void)
{
    for (int round = 0; round < 3; round++) {
        void *volatile block = malloc(1 << 16);
        free(block);
    }
    return 0;
}
