#include <stdexcept>

namespace deep {
__attribute__((noinline)) void check(int k)
{
    if (k)
        throw std::runtime_error("no good"); /* throw */
}
}

void raise_up(int k) { deep::check(k); }
