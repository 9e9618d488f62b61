/* Loses pairs of objects that own each other, in a namespace with the name of a crate of Rust's. */
#include "pace.h"

#include <memory>
#include <vector>

namespace core
{
struct Connection;

struct Stream {
    std::vector<char> window = std::vector<char>(512);
    std::shared_ptr<Connection> connection;
};

struct Connection {
    std::shared_ptr<Stream> stream;
};

NAMED void open_stream(const std::shared_ptr<Connection> &connection)
{
    connection->stream = std::make_shared<Stream>();
    connection->stream->connection = connection;
}

NAMED void accept_one()
{
    open_stream(std::make_shared<Connection>());
}
} // namespace core

int main()
{
    for (int i = 0; i < 1000; i++)
        core::accept_one();
}
