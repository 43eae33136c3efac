/* What the probe does with models, optimizers and KV caches. Call these between tensors_begin() and
 * tensors_end(). Nothing here keeps a strong reference to an object of the program. */
#pragma once

#include "python_objects.h"

/* Searches for models and optimizers, names every module, and labels their parameters, buffers and
 * state. */
void survey_models(void);

/* The highest serial that a survey has named. */
uint32_t highest_named_serial(void);

/* Labels the gradients of the modules that the last survey found. */
void label_gradients(void);

/* Whether the optimizer has a parameter that no survey has had the chance to find. */
bool has_new_parameters(PyObject *optimizer);

/* Returns whether each of the optimizer's parameters belongs to a module, so that label_gradients()
 * would have done as well. */
bool label_optimizer_gradients(PyObject *optimizer);

/* Labels its parameters too. */
void label_optimizer_state(PyObject *optimizer);

/* Labels the caches of transformers that the thread's variables hold. */
void label_kv_caches(void);

/* Labels the Cache that was found last, if it is still alive. After a failed allocation, only the
 * exception holds it. */
void label_last_kv_cache(void);
