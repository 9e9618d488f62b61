// Enough inlined and templated code to compare a thousand addresses with another symbolizer.
#include <algorithm>
#include <map>
#include <string>
#include <vector>

// Never called, so --gc-sections leaves its lines at address 0, over the code that remains.
volatile int total;
#define TIMES_8(code) code code code code code code code code
void never_called()
{
    TIMES_8(TIMES_8(TIMES_8(TIMES_8(total = total + 1;))))
}

int main(int count, char **words)
{
    std::vector<std::string> list(words, words + count);
    std::sort(list.begin(), list.end(),
              [](const auto &left, const auto &right) { return left.size() < right.size(); });
    std::map<std::string, int> seen;
    for (const std::string &word : list)
        seen[word]++;
    return seen.empty();
}
