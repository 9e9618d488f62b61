// A download whose callback captures a shared pointer to the download itself. Built without
// optimisation.
#include <cstdio>
#include <functional>
#include <memory>
#include <string>
#include <vector>

struct Download : std::enable_shared_from_this<Download> {
    std::vector<std::string> mirrors;
    std::function<size_t()> on_done;

    void add_mirror(int number)
    {
        mirrors.push_back(std::string(90, 'm') + std::to_string(number));
    }
};

static size_t start_download()
{
    auto download = std::make_shared<Download>();
    for (int i = 0; i < 3; i++)
        download->add_mirror(i);
    download->on_done = [download] { return download->mirrors.size(); }; // Leak: a cycle.
    return download->on_done();
}

int main()
{
    size_t mirrors = 0;
    for (int i = 0; i < 6000; i++)
        mirrors += start_download();
    printf("mirrors %zu\n", mirrors);
}
