// Decodes orders with code that protoc generated.
#include "order.pb.h"

#include <cstdio>

static std::string encode(int number)
{
    shop::Order order;
    order.set_customer("customer with the number " + std::to_string(number));
    for (int i = 0; i < number % 8; i++)
        order.add_items()->set_name(std::string(60, 'a' + i));
    return order.SerializeAsString();
}

static bool accept_order(const std::string &wire)
{
    auto *order = new shop::Order;
    if (!order->ParseFromString(wire) || order->items_size() > 5)
        return false; // Leak: a refused order.
    delete order;
    return true;
}

int main()
{
    int accepted = 0;
    for (int i = 0; i < 16000; i++)
        accepted += accept_order(encode(i));
    printf("accepted %d\n", accepted);
}
