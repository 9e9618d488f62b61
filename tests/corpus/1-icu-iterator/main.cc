// Counts words with ICU, which also keeps caches of its own until the end.
#include <cstdio>
#include <string>
#include <unicode/brkiter.h>

namespace text
{
int count_words(const std::string &line)
{
    UErrorCode status = U_ZERO_ERROR;
    icu::UnicodeString wide = icu::UnicodeString::fromUTF8(line);
    auto *words = icu::BreakIterator::createWordInstance("de", status); // Leak: never deleted.
    words->setText(wide);
    int count = 0;
    while (words->next() != icu::BreakIterator::DONE)
        count += words->getRuleStatus() != UBRK_WORD_NONE;
    return count;
}
} // namespace text

int main()
{
    int total = 0;
    for (int i = 0; i < 3000; i++)
        total += text::count_words("Zeile " + std::to_string(i) + " ist kurz");
    printf("words %d\n", total);
}
