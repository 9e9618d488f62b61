// Allocates through containers, a std::function, a destructor during unwinding, and a thread.
#include <functional>
#include <map>
#include <regex>
#include <stdexcept>
#include <string>
#include <thread>

namespace
{
struct Logger {
    std::vector<std::string> &lines;
    ~Logger()
    {
        lines.emplace_back(200, 'x');
    }
};

void work()
{
    std::vector<std::string> lines;
    std::map<std::string, std::function<void()>> actions;
    actions["a name too long to be kept inline"] = [&lines] {
        Logger logger{lines};
        throw std::runtime_error(std::regex_replace("some words", std::regex("[a-z]+"), "<$&>"));
    };
    try {
        actions.begin()->second();
    } catch (const std::exception &error) {
        lines.emplace_back(error.what());
    }
}
} // namespace

int main()
{
    work();
    std::thread(work).join();
}
