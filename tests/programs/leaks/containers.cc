/* Grows standard containers for a second. Only the functions named own_* deserve blame. */
#include "pace.h"

#include <map>
#include <memory>
#include <sstream>
#include <string>
#include <unordered_map>
#include <vector>

template <typename Item> struct Counting {
    using value_type = Item;
    Counting() = default;
    template <typename Other> explicit Counting(const Counting<Other> &) {}
    NAMED Item *allocate(size_t count)
    {
        return static_cast<Item *>(keep(::operator new(count * sizeof(Item))));
    }
    void deallocate(Item *items, size_t)
    {
        ::operator delete(items);
    }
};

struct Sample {
    double values[32];
};

namespace app
{
struct Server {
    std::vector<Sample> history;
    std::vector<long, Counting<long>> counted;
    std::map<int, std::string> names;
    std::unordered_map<int, std::shared_ptr<Sample>> sessions;

    NAMED void own_vector()
    {
        keep(&history.emplace_back());
    }
    NAMED void own_allocator(int id)
    {
        keep(&counted.emplace_back(id));
    }
    NAMED void own_map(int id)
    {
        names[id] = std::string(200, 'x');
    }
    NAMED void own_sessions(int id)
    {
        sessions.emplace(id, std::make_shared<Sample>());
    }
    NAMED void own_stream(int id)
    {
        std::ostringstream text;
        text << std::string(600, 'y') << id;
        keep(new std::string(text.str()));
    }
};
} // namespace app

int main()
{
    app::Server server;
    for (int id = 0; id < 6000; id++) {
        pace_until(id / 6000.0);
        server.own_vector();
        server.own_allocator(id);
        server.own_map(id);
        server.own_sessions(id);
        server.own_stream(id);
    }
}
