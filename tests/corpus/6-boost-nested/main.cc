// Two threads keep each user's events in nested containers, beside a bounded buffer and a cache.
#include <boost/circular_buffer.hpp>
#include <boost/unordered_map.hpp>
#include <cstdio>
#include <map>
#include <mutex>
#include <random>
#include <string>
#include <thread>
#include <unistd.h>
#include <vector>

class Tracker
{
    std::mutex lock;
    boost::unordered_map<int, std::map<int, std::vector<std::string>>> events;
    boost::circular_buffer<std::string> recent{2000};
    boost::unordered_map<int, std::string> avatars;

    void file_event(int user, int day, const std::string &text)
    {
        events[user][day].push_back(text); // Leak: old days are never dropped.
    }

  public:
    void handle(int user, int request)
    {
        std::lock_guard<std::mutex> guard(lock);
        std::string text(150, 'a' + request % 26);
        recent.push_back(text + text);
        if (!avatars.count(user))
            avatars[user] = std::string(9000, 'p');
        file_event(user, request / 1500, text);
    }
};

Tracker *tracker = new Tracker;

int main()
{
    auto serve = [](int seed) {
        std::mt19937 random(seed);
        for (int request = 0; request < 12000; request++) {
            tracker->handle(random() % 1000, request);
            if (request % 10 == 0)
                usleep(1000);
        }
    };
    std::thread first(serve, 1), second(serve, 2);
    first.join();
    second.join();
    puts("handled 24000");
}
