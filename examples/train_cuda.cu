/* Trains a network with one hidden layer to tell two spirals apart, on the GPU.
 *
 *     nvcc -DMEMTRACE_OPTIONAL -Iinclude examples/train_cuda.cu -o train_cuda
 *     LD_PRELOAD=build/lib/libmemtrace.so ./train_cuda
 *     build/bin/memtrace-report --space cuda:0 trace.zst
 *
 * The weights and their momentum live for the whole run, so the report calls them persistent. Each
 * step takes its batch, activations and gradients from cudaMalloc, and those are temporary. */
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

#include <memtrace.h>

constexpr int INPUTS = 2, HIDDEN = 128, BATCH = 256, TEST_POINTS = 4096, STEPS = 1000;
constexpr float LEARNING_RATE = 0.2F, MOMENTUM = 0.9F;
constexpr int THREADS = 128;

static void check(cudaError_t result, const char *action)
{
    if (result != cudaSuccess) {
        fprintf(stderr, "train_cuda: cannot %s: %s\n", action, cudaGetErrorString(result));
        exit(1);
    }
}

/* Floats on the device, for as long as the object lives. */
struct Buffer {
    float *data = nullptr;
    int count;

    explicit Buffer(int floats) : count(floats)
    {
        check(cudaMalloc(&data, bytes()), "allocate device memory");
    }

    explicit Buffer(const std::vector<float> &values) : Buffer(static_cast<int>(values.size()))
    {
        check(cudaMemcpy(data, values.data(), bytes(), cudaMemcpyHostToDevice), "copy to the GPU");
    }

    Buffer(const Buffer &) = delete;
    Buffer &operator=(const Buffer &) = delete;

    ~Buffer()
    {
        check(cudaFree(data), "free device memory");
    }

    size_t bytes() const
    {
        return count * sizeof(float);
    }

    std::vector<float> read() const
    {
        std::vector<float> values(count);
        check(cudaMemcpy(values.data(), data, bytes(), cudaMemcpyDeviceToHost),
              "copy from the GPU");
        return values;
    }
};

/* Runs a kernel with one thread for each float of its result, which is its first argument. */
template <typename Kernel, typename... Arguments>
static void launch(Kernel kernel, const Buffer &result, Arguments... arguments)
{
    int blocks = (result.count + THREADS - 1) / THREADS;

    kernel<<<blocks, THREADS>>>(result.data, result.count, arguments...);
    check(cudaGetLastError(), "launch a kernel");
}

__device__ static int thread_index()
{
    return blockIdx.x * blockDim.x + threadIdx.x;
}

/* A layer's weights have a row for each input, and then a row of biases. */
__global__ void dense(float *y, int count, const float *x, const float *weights, int inputs,
                      int outputs, bool rectify)
{
    int i = thread_index();
    if (i >= count)
        return;

    int point = i / outputs, output = i % outputs;
    float sum = weights[inputs * outputs + output];
    for (int input = 0; input < inputs; input++)
        sum += x[point * inputs + input] * weights[input * outputs + output];
    y[i] = rectify ? fmaxf(sum, 0) : sum;
}

/* The gradient of the mean logistic loss. */
__global__ void loss_gradient(float *gradient, int count, const float *logits, const float *labels)
{
    int i = thread_index();
    if (i < count)
        gradient[i] = (1 / (1 + expf(-logits[i])) - labels[i]) / count;
}

__global__ void hidden_gradient(float *gradient, int count, const float *hidden,
                                const float *logit_gradient, const float *weights)
{
    int i = thread_index();
    if (i < count)
        gradient[i] = hidden[i] > 0 ? logit_gradient[i / HIDDEN] * weights[i % HIDDEN] : 0;
}

__global__ void weight_gradient(float *gradient, int count, const float *x, const float *y_gradient,
                                int inputs, int outputs)
{
    int i = thread_index();
    if (i >= count)
        return;

    int input = i / outputs, output = i % outputs;
    float sum = 0;
    for (int point = 0; point < BATCH; point++)
        sum +=
            (input < inputs ? x[point * inputs + input] : 1) * y_gradient[point * outputs + output];
    gradient[i] = sum;
}

__global__ void descend(float *weights, int count, float *velocity, const float *gradient)
{
    int i = thread_index();
    if (i < count) {
        velocity[i] = MOMENTUM * velocity[i] + gradient[i];
        weights[i] -= LEARNING_RATE * velocity[i];
    }
}

static std::mt19937 generator(1);

static std::vector<float> random_normal(int count, float deviation)
{
    std::normal_distribution<float> normal(0, deviation);
    std::vector<float> values(count);

    for (float &value : values)
        value = normal(generator);
    return values;
}

struct Layer {
    int inputs, outputs;
    Buffer weights, velocity;

    Layer(int from, int to)
        : inputs(from), outputs(to), weights(random_normal((from + 1) * to, 1 / sqrtf(from))),
          velocity(std::vector<float>((from + 1) * to))
    {
    }

    void forward(const Buffer &x, const Buffer &y, bool rectify) const
    {
        launch(dense, y, x.data, weights.data, inputs, outputs, rectify);
    }

    void learn(const Buffer &x, const Buffer &y_gradient) const
    {
        Buffer gradient(weights.count);

        launch(weight_gradient, gradient, x.data, y_gradient.data, inputs, outputs);
        launch(descend, weights, velocity.data, gradient.data);
    }
};

struct Network {
    Layer first{INPUTS, HIDDEN}, second{HIDDEN, 1};
};

struct Spirals {
    std::vector<float> points, labels;

    explicit Spirals(int count) : points(random_normal(count * INPUTS, 0.05F)), labels(count)
    {
        std::uniform_real_distribution<float> radii(0.2F, 2);

        for (int i = 0; i < count; i++) {
            labels[i] = i % 2;
            float radius = radii(generator), angle = (radius + labels[i]) * M_PI;
            points[i * INPUTS] += radius * cosf(angle);
            points[i * INPUTS + 1] += radius * sinf(angle);
        }
    }
};

static void train_step(const Network &network)
{
    memtrace_step_begin("train");
    Spirals batch(BATCH);
    Buffer points(batch.points), labels(batch.labels);

    memtrace_range_push("forward");
    Buffer hidden(BATCH * HIDDEN), logits(BATCH);
    network.first.forward(points, hidden, true);
    network.second.forward(hidden, logits, false);
    memtrace_range_pop();

    memtrace_range_push("backward");
    Buffer at_logits(BATCH), at_hidden(BATCH * HIDDEN);
    launch(loss_gradient, at_logits, logits.data, labels.data);
    launch(hidden_gradient, at_hidden, hidden.data, at_logits.data, network.second.weights.data);
    network.second.learn(hidden, at_logits);
    network.first.learn(points, at_hidden);
    memtrace_range_pop();
}

/* The share of new points that the network puts on the right spiral. */
static double accuracy(const Network &network)
{
    memtrace_step_begin("eval");
    Spirals test(TEST_POINTS);
    Buffer points(test.points), hidden(TEST_POINTS * HIDDEN), logits(TEST_POINTS);

    network.first.forward(points, hidden, true);
    network.second.forward(hidden, logits, false);

    std::vector<float> answers = logits.read();
    int right = 0;
    for (int i = 0; i < TEST_POINTS; i++)
        right += (answers[i] > 0) == (test.labels[i] > 0);
    return static_cast<double>(right) / TEST_POINTS;
}

int main()
{
    int devices = 0;
    cudaError_t result = cudaGetDeviceCount(&devices);

    if (result != cudaSuccess || devices == 0) {
        fprintf(stderr, "train_cuda: no usable NVIDIA GPU: %s\n",
                cudaGetErrorString(result != cudaSuccess ? result : cudaErrorNoDevice));
        return 1;
    }

    Network network;
    for (int step = 0; step <= STEPS; step++) {
        if (step % (STEPS / 5) == 0)
            printf("after %4d steps: accuracy %.3f\n", step, accuracy(network));
        if (step < STEPS)
            train_step(network);
    }
    memtrace_step_end();
    return 0;
}
