// Input for a compiler run with deep, varied stacks: clang++ -fsyntax-only templates.cc
#include <map>
#include <regex>
#include <string>

int count_words(const std::string &text)
{
    std::map<std::string, int> seen;
    std::regex word("[a-z]+");
    for (std::sregex_iterator it(text.begin(), text.end(), word), end; it != end; ++it)
        seen[it->str()]++;
    return static_cast<int>(seen.size());
}
