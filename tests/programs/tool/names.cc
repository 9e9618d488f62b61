// Allocates in functions whose names take some work to recover. Tests find each by its size.
#include <cstdlib>

void *volatile kept;

namespace shop
{
template <typename Item> struct Basket {
    __attribute__((always_inline)) void add()
    {
        kept = malloc(sizeof(Item));
    }
};

__attribute__((noinline)) void checkout(int)
{
    Basket<char[1001]>().add();
}

extern "C" __attribute__((noinline)) void open_shop()
{
    kept = malloc(1005);
}
} // namespace shop

namespace
{
struct Local {
    __attribute__((always_inline)) static void fill()
    {
        kept = malloc(1002);
    }
};
} // namespace

int main(int count, char **)
{
    shop::checkout(count);
    Local::fill();
    auto lambda = []() __attribute__((noinline))
    {
        kept = malloc(1003);
    };
    lambda();
    [](int size) { kept = malloc(size); }(1004);
    shop::open_shop();
}
