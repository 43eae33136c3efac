// Allocates through the C++ library, from functions of many kinds. Each size is used once.
#include <memory>
#include <string>
#include <vector>

static void *volatile kept;

namespace model
{

template <typename Cell> struct Grid {
    std::vector<Cell> cells;

    __attribute__((noinline)) void grow(size_t count)
    {
        cells.resize(count); // 80000 model::Grid<double>::grow
        kept = cells.data();
    }
};

__attribute__((always_inline)) inline void reserve_inline()
{
    kept = new char[70000]; // 70000 model::reserve_inline
}

} // namespace model

namespace
{

struct Cache {
    __attribute__((noinline)) static void fill()
    {
        static std::string text;

        text.reserve(59999); // 60000 (anonymous namespace)::Cache::fill
        kept = text.data();
    }
};

} // namespace

int main()
{
    model::Grid<double> grid;

    grid.grow(10000);
    model::reserve_inline();
    Cache::fill();
    auto owned = std::make_unique<char[]>(50000); // 50000 main
    kept = owned.get();
    return 0;
}
