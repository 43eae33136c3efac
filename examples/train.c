/* Trains a small network to tell three interleaved spirals apart, and marks its steps.
 *
 *     cc -O2 -DMEMTRACE_OPTIONAL $(pkg-config --cflags memtrace) train.c -lm -o train
 *     LD_PRELOAD=libmemtrace.so ./train
 *     memtrace-report trace.zst
 *
 * It uses memory as a framework does. The data, the weights and Adam's moments are persistent;
 * batches, activations and gradients are temporary. The peak falls in an evaluation, which takes
 * the whole test set as one batch. */
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <memtrace.h>

enum {
    FEATURES = 2,
    CLASSES = 3,
    LAYERS = 4,
    TRAIN_POINTS = 20000,
    TEST_POINTS = 1000,
    BATCH = 64,
    STEPS = 500,
    EVAL_EVERY = 100,
};

static const size_t widths[LAYERS + 1] = {FEATURES, 64, 128, 32, CLASSES};

struct matrix {
    size_t rows, columns;
    float *values;
};

struct layer {
    struct matrix weights;        /* a row for each input, and a last row of biases */
    struct matrix mean, variance; /* Adam's moments, made at the first update */
};

struct points {
    struct matrix positions;
    int *labels;
};

static void *zeros(size_t count, size_t size)
{
    void *block = calloc(count, size);

    if (!block) {
        perror("train");
        exit(EXIT_FAILURE);
    }
    return block;
}

static struct matrix matrix_new(size_t rows, size_t columns)
{
    return (struct matrix){rows, columns, zeros(rows * columns, sizeof(float))};
}

static float *row(struct matrix matrix, size_t index)
{
    return matrix.values + index * matrix.columns;
}

static void add_scaled(float *sum, float scale, const float *term, size_t count)
{
    for (size_t i = 0; i < count; i++)
        sum[i] += scale * term[i];
}

static float uniform(float low, float high)
{
    return low + (high - low) * (float)drand48();
}

static struct points points_new(size_t count)
{
    return (struct points){matrix_new(count, FEATURES), zeros(count, sizeof(int))};
}

static void points_free(struct points points)
{
    free(points.positions.values);
    free(points.labels);
}

static struct points draw_spirals(size_t count)
{
    struct points points = points_new(count);

    for (size_t i = 0; i < count; i++) {
        int label = (int)(i % CLASSES);
        float radius = uniform(0.1f, 2);
        float angle = 5 * radius + 2 * (float)M_PI * (float)label / CLASSES + uniform(-0.7f, 0.7f);

        row(points.positions, i)[0] = radius * cosf(angle);
        row(points.positions, i)[1] = radius * sinf(angle);
        points.labels[i] = label;
    }
    return points;
}

static struct points draw_batch(struct points data)
{
    struct points batch = points_new(BATCH);

    for (size_t i = 0; i < BATCH; i++) {
        size_t pick = (size_t)lrand48() % data.positions.rows;

        memcpy(row(batch.positions, i), row(data.positions, pick), FEATURES * sizeof(float));
        batch.labels[i] = data.labels[pick];
    }
    return batch;
}

static struct layer layer_new(size_t inputs, size_t outputs)
{
    struct layer layer = {.weights = matrix_new(inputs + 1, outputs)};
    float bound = sqrtf(3.0f / (float)inputs);

    for (size_t i = 0; i < (inputs + 1) * outputs; i++)
        layer.weights.values[i] = uniform(-bound, bound);
    return layer;
}

static struct matrix layer_forward(const struct layer *layer, struct matrix input, bool relu)
{
    struct matrix output = matrix_new(input.rows, layer->weights.columns);

    for (size_t sample = 0; sample < input.rows; sample++) {
        float *sums = row(output, sample);

        add_scaled(sums, 1, row(layer->weights, input.columns), output.columns);
        for (size_t i = 0; i < input.columns; i++)
            add_scaled(sums, row(input, sample)[i], row(layer->weights, i), output.columns);
        for (size_t i = 0; relu && i < output.columns; i++)
            sums[i] = fmaxf(sums[i], 0);
    }
    return output;
}

/* The loss's gradient by a layer's weights, given `slope`, its gradient by the layer's sums. */
static struct matrix weight_gradient(struct matrix input, struct matrix slope)
{
    struct matrix gradient = matrix_new(input.columns + 1, slope.columns);

    for (size_t sample = 0; sample < input.rows; sample++) {
        add_scaled(row(gradient, input.columns), 1, row(slope, sample), slope.columns);
        for (size_t i = 0; i < input.columns; i++)
            add_scaled(row(gradient, i), row(input, sample)[i], row(slope, sample), slope.columns);
    }
    return gradient;
}

/* The slope of the layer before, whose ReLU made `input`. */
static struct matrix earlier_slope(const struct layer *layer, struct matrix input,
                                   struct matrix slope)
{
    struct matrix earlier = matrix_new(input.rows, input.columns);

    for (size_t sample = 0; sample < input.rows; sample++) {
        for (size_t i = 0; i < input.columns; i++) {
            if (row(input, sample)[i] <= 0)
                continue;
            for (size_t j = 0; j < slope.columns; j++)
                row(earlier, sample)[i] += row(layer->weights, i)[j] * row(slope, sample)[j];
        }
    }
    return earlier;
}

static void adam_update(struct layer *layer, struct matrix gradient, int step)
{
    const float rate = 0.005f, beta1 = 0.9f, beta2 = 0.999f, epsilon = 1e-8f;
    float scale = rate * sqrtf(1 - powf(beta2, (float)step)) / (1 - powf(beta1, (float)step));

    if (!layer->mean.values) {
        layer->mean = matrix_new(gradient.rows, gradient.columns);
        layer->variance = matrix_new(gradient.rows, gradient.columns);
    }
    for (size_t i = 0; i < gradient.rows * gradient.columns; i++) {
        float *mean = &layer->mean.values[i], *variance = &layer->variance.values[i];

        *mean = beta1 * *mean + (1 - beta1) * gradient.values[i];
        *variance = beta2 * *variance + (1 - beta2) * gradient.values[i] * gradient.values[i];
        layer->weights.values[i] -= scale * *mean / (sqrtf(*variance) + epsilon);
    }
}

struct score {
    float loss, accuracy;
};

/* Scores the logits by cross-entropy, and replaces them with the loss's gradient by them. */
static struct score cross_entropy(struct matrix logits, const int *labels)
{
    struct score score = {0};
    float share = 1 / (float)logits.rows;

    for (size_t sample = 0; sample < logits.rows; sample++) {
        float *values = row(logits, sample);
        float total = 0;
        int best = 0;

        for (int i = 1; i < CLASSES; i++)
            best = values[i] > values[best] ? i : best;
        for (int i = 0; i < CLASSES; i++)
            total += expf(values[i] - values[best]);
        float log_total = values[best] + logf(total);

        score.loss += share * (log_total - values[labels[sample]]);
        score.accuracy += best == labels[sample] ? share : 0;
        for (int i = 0; i < CLASSES; i++)
            values[i] = share * (expf(values[i] - log_total) - (i == labels[sample] ? 1.0f : 0));
    }
    return score;
}

static void train_step(struct layer *layers, struct points data, int step)
{
    memtrace_step_begin("train");
    struct points batch = draw_batch(data);
    struct matrix activations[LAYERS + 1] = {batch.positions}, gradients[LAYERS];

    memtrace_range_push("forward");
    for (int i = 0; i < LAYERS; i++)
        activations[i + 1] = layer_forward(&layers[i], activations[i], i + 1 < LAYERS);
    cross_entropy(activations[LAYERS], batch.labels);
    memtrace_range_pop();

    memtrace_range_push("backward");
    struct matrix slope = activations[LAYERS];
    for (int i = LAYERS - 1; i > 0; i--) {
        struct matrix earlier = earlier_slope(&layers[i], activations[i], slope);

        gradients[i] = weight_gradient(activations[i], slope);
        free(activations[i].values);
        free(slope.values);
        slope = earlier;
    }
    gradients[0] = weight_gradient(batch.positions, slope);
    free(slope.values);
    memtrace_range_pop();

    memtrace_range_push("optimizer");
    for (int i = 0; i < LAYERS; i++) {
        adam_update(&layers[i], gradients[i], step);
        free(gradients[i].values);
    }
    memtrace_range_pop();

    points_free(batch);
    memtrace_step_end();
}

static struct score eval_step(const struct layer *layers, struct points data)
{
    memtrace_step_begin("eval");
    struct matrix input = layer_forward(&layers[0], data.positions, true);

    for (int i = 1; i < LAYERS; i++) {
        struct matrix output = layer_forward(&layers[i], input, i + 1 < LAYERS);

        free(input.values);
        input = output;
    }
    struct score score = cross_entropy(input, data.labels);

    free(input.values);
    memtrace_step_end();
    return score;
}

int main(void)
{
    srand48(1);
    struct points train = draw_spirals(TRAIN_POINTS), test = draw_spirals(TEST_POINTS);
    struct layer layers[LAYERS];

    for (int i = 0; i < LAYERS; i++)
        layers[i] = layer_new(widths[i], widths[i + 1]);

    for (int step = 1; step <= STEPS; step++) {
        train_step(layers, train, step);
        if (step == 1 || step % EVAL_EVERY == 0) {
            struct score score = eval_step(layers, test);

            printf("update %3d: test loss %.4f, accuracy %.1f%%\n", step, score.loss,
                   100 * score.accuracy);
        }
    }

    for (int i = 0; i < LAYERS; i++) {
        free(layers[i].weights.values);
        free(layers[i].mean.values);
        free(layers[i].variance.values);
    }
    points_free(train);
    points_free(test);
    return 0;
}
