// A job with one of each thing that a scan tells of: invoices that are lost with their members, a
// list that a global holds, a function with a large cache and a tiny leak, a reserve that is never
// touched, and a spike. Its templates have long names that differ only deep inside.
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <vector>

#define FRAME __attribute__((noinline, optimize("O0")))

struct Invoice {
    char *customer;
    long total;
};
struct Entry {
    Entry *next;
    char *text;
};

Entry *journal;
void *volatile reserve, *volatile cache, *volatile scratch;

FRAME void *filled(size_t size)
{
    return memset(malloc(size), 1, size);
}

FRAME void name_customer(Invoice *invoice)
{
    invoice->customer = static_cast<char *>(filled(200));
}

FRAME void check_invoice()
{
    auto *invoice = new Invoice;
    name_customer(invoice);
    invoice = nullptr;
}

FRAME void note_entry()
{
    journal = new Entry{journal, nullptr};
    journal->text = static_cast<char *>(filled(1000));
}

FRAME void load_rates()
{
    cache = filled(8 << 20);
    for (int i = 0; i < 3; i++)
        scratch = filled(1024);
    scratch = nullptr;
}

FRAME void reserve_room()
{
    reserve = malloc(24 << 20);
}

FRAME void sort_entries()
{
    scratch = filled(40 << 20);
    free(scratch);
    scratch = nullptr;
}

namespace accounting::storage
{
template <class Rows> struct ShardedTable {
    static inline void *volatile shard;
    static FRAME void grow()
    {
        shard = operator new(sizeof(Rows) * 1000);
    }
};
} // namespace accounting::storage

template <class Value>
using Table = accounting::storage::ShardedTable<
    std::map<std::string, std::vector<std::map<std::string, Value>>>>;

int main()
{
    load_rates();
    reserve_room();
    Table<int>::grow();
    Table<double>::grow();
    accounting::storage::ShardedTable<std::vector<std::pair<long, unsigned long>>>::grow();
    for (int i = 0; i < 1000; i++) {
        check_invoice();
        note_entry();
    }
    sort_entries();
}
