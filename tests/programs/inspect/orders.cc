// Ends while a local of main holds more blocks than the walk after a scan takes whole.
#include <cstdlib>
#include <cstring>
#include <string>
#include <sys/queue.h>
#include <unordered_map>

#define NAMED __attribute__((noinline))

struct Order {
    long amount;
    std::string text;
};

struct Shop {
    long number;
    std::unordered_map<long, Order> orders;
};

struct Page {
    TAILQ_ENTRY(Page) order;
    char data[400];
};

struct Receipt {
    char *signature;
    Page *page;
    long time[14];
};

TAILQ_HEAD(Pages, Page) recent = TAILQ_HEAD_INITIALIZER(recent);
Receipt *volatile last_receipt;

NAMED Order &take_order(Shop &shop)
{
    Order &order = shop.orders[shop.number++];
    order.amount = 1;
    return order;
}

NAMED void describe(Order &order)
{
    order.text.assign(100, 'o');
    order.amount++;
}

NAMED void touch()
{
    Page *page = new Page();
    TAILQ_INSERT_TAIL(&recent, page, order);
}

NAMED void lose_receipt()
{
    last_receipt = new Receipt{strdup("signed by the shop"), TAILQ_FIRST(&recent), {}};
    last_receipt = nullptr;
}

int main()
{
    Shop shop{};
    for (int i = 0; i < 50000; i++)
        describe(take_order(shop));
    for (int i = 0; i < 1000; i++) {
        touch();
        lose_receipt();
    }
    exit(0);
}
